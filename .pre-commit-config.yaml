# The hooks run the tools that `make lint` installs, so their versions stand in constraints.txt alone.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, jupyter, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(langchain_adareason|graphs)/.*\.py$
        pass_filenames: false
      - id: imports
        name: imports point down
        entry: .venv/bin/lint-imports
        language: system
        files: ^langchain_adareason/.*\.py$
        pass_filenames: false
