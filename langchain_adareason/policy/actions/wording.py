"""The wording of the built-in action spaces."""

ANSWER_LINE = ' End your reply with "Answer:" followed by {answer_form}.'
BRIEF = "Think briefly and reply in as few words as you can."
DIRECT = "Give the answer at once, without explanation."
_PLAIN = "Answer accurately."

VISIBLE_APPROACHES = {
    "plain": _PLAIN,
    "direct": DIRECT,
    "recall": "First recall the facts that bear on the question, then use them.",
    "check": "Work it out, then check the result against the question before you settle on it.",
}
SILENT_APPROACHES = {
    "plain": _PLAIN,
    "direct": DIRECT,
    "close_reading": "Go by exactly what is stated, and mind any negation or exception. Show no reasoning.",
    "check": "Rule out the near alternatives before you answer. Show no reasoning.",
}
VISIBLE_CARE = {"step_by_step": "Let's think step by step."}
SILENT_CARE = {"careful": "Think it through carefully, but do not write your reasoning out."}

PAPER_TEMPLATE = (
    "{question}\n\n{strategy} {emphasis}\nUse at most {steps} reasoning steps. "
    'Finish with a line of the form "Answer: <your answer>".'
)
STRATEGIES = {
    "sequential": "Work through the problem one step at a time, in order.",
    "structured": "Lay out an organised analysis and develop each part fully.",
    "connections": "Trace how the ideas in the problem follow from one another, and spell out each link.",
    "perspectives": "Look at the problem from several angles and weigh the competing views.",
    "creative": "Think laterally: question the obvious reading and look for a less expected one.",
    "rigorous": "Be rigorous, keeping both the fine details and the big picture in view.",
    "reflective": "State what you are assuming, question it, and repair your argument where it fails.",
    "accessible": "Explain each step so that a newcomer to the subject could follow it.",
    "self_check": "Check your work as you go, and make sure the steps agree with each other.",
    "recap": "End by recapping the main points and reconsidering whether your answer is complete.",
}
EMPHASES = {
    "readings": "Weigh every way in which the question could be read.",
    "decompose": "Split it into smaller parts first.",
    "analogy": "Compare it with like cases that you know.",
    "review": "Go back over each step for anything that you missed.",
    "unorthodox": "Doubt the usual view, but keep your logic sound.",
    "premises": "Pin down each given fact, and use it exactly.",
    "details": "Watch for small points that are easy to skip.",
    "plain": "Use plain, simple words.",
    "audit": "Hunt for contradictions in your own work, and fix them.",
    "principles": "Test your conclusion against known rules or evidence.",
}
