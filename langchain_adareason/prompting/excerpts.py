"""Cutting an example's long texts to the sentences that bear on its reply."""

import json
import re

from langchain_adareason.prompting.shown import Shown, ToolUse
from langchain_adareason.prompting.sites import Site, sentences
from langchain_adareason.tasks.reading.words import terms

_QUESTION_ROOM = 700
CONTEXT_ROOM = 260
_LONGEST_HEADING = 60
"""In characters, like the two above. A longer fixed sentence is an instruction, which need not be repeated."""


def shortened(shown: Shown, question: str, site: Site) -> Shown:
    """Without repeated instructions, and with only those sentences of a long context that bear on the reply."""
    reply = shown.reply or json.dumps([call.args for call in shown.calls], ensure_ascii=False)
    before, found, after = shown.question.rpartition(question or shown.question or " ")
    if not found:
        before, after = "", ""
    context = _excerpt([before, after], site, CONTEXT_ROOM, reply, question)
    [asked] = _excerpt([found or shown.question], site, _QUESTION_ROOM, reply, "")

    def calls_of(exchange: Shown) -> tuple[ToolUse, ...]:
        results = (_excerpt([call.result], site, CONTEXT_ROOM, reply, question)[0] for call in exchange.calls)
        return tuple(call.model_copy(update={"result": next(results)}) for call in exchange.calls)

    return shown.model_copy(
        update={
            "question": asked.join(context).strip() or shown.question,
            "calls": calls_of(shown),
            "history": tuple(each.model_copy(update={"calls": calls_of(each)}) for each in shown.history),
        }
    )


def _excerpt(texts: list[str], site: Site, room: int, reply: str, question: str) -> list[str]:
    parts = [[cut for piece in sentences(text) for cut in _cuts(piece, room)] for text in texts]
    instructions = [text for text in site.human if len(text) > _LONGEST_HEADING]
    pieces = {(index, place): piece for index, part in enumerate(parts) for place, piece in enumerate(part)}
    repeated = {
        key
        for key, piece in pieces.items()
        if any(piece.strip() in text for text in instructions) and piece.strip()
    }
    kept = {
        key for key, piece in pieces.items() if not piece.strip() or piece.strip() in site.human
    } - repeated
    answer, asked = terms(reply), terms(question)

    def bearing(key: tuple[int, int]) -> float:
        own = terms(pieces[key])
        return (
            2 * (reply.strip() in pieces[key])
            + 2 * len(own & answer) / (len(answer) or 1)
            + len(own & asked) / (len(asked) or 1)
        )

    for rank, key in enumerate(sorted(sorted(pieces.keys() - kept - repeated), key=bearing, reverse=True)):
        if not rank or len(pieces[key]) <= room:
            kept.add(key)
            room -= len(pieces[key])
    return [
        "".join(piece for place, piece in enumerate(part) if (index, place) in kept)
        for index, part in enumerate(parts)
    ]


def _cuts(piece: str, room: int) -> list[str]:
    """A sentence stays whole unless it is far too long."""
    return (
        re.findall(rf"(?s).{{1,{room}}}(?=\s|$)|.{{1,{room}}}", piece) if len(piece) > 2 * room else [piece]
    )
