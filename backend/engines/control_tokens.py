"""Escaping chat-template control tokens, so that one inside a user's text is tokenized as ordinary text."""

import re

_ANGLE_NAMES = "s|bos|eos|pad|unk|mask|sop|eop|eod|think|tools|SYS|用户|AI"
_BRACKET_NAMES = "INST|gMASK|sMASK|THINK|IMG|ARGS|PREFIX|MIDDLE|SUFFIX|BOS|EOS"
_CONTROL_TOKEN_START = re.compile(
    rf"""
      <(?=[|\uff5c])                        # ChatML, Llama 3, Phi, gpt-oss; DeepSeek's has a full-width bar
    | <(?=/?(?:{_ANGLE_NAMES})>)            # Llama 2, Mistral, Gemma, GLM, MiniCPM
    | <(?=/?[A-Za-z]+(?:[_:]\w+)+>)         # <end_of_turn>, <tool_call>, <extra_id_0>, <seed:eos>
    | <(?=\w+\|>)                           # <turn|>
    | \[(?=/?(?:{_BRACKET_NAMES})\])        # Llama 2, Mistral, GLM
    | \[(?=/?[A-Z]+(?:_[A-Z]+)+\])          # [SYSTEM_PROMPT], [TOOL_CALLS]
    | \[(?=\|\w+\|\]|e~\[)                  # EXAONE, MiniMax
    | \](?=~!?b[\[\]])                      # MiniMax
    """,
    re.VERBOSE,
)


def escape_control_tokens(text: str) -> str:
    """Insert a space after the first character of each control token of the common model families."""
    return _CONTROL_TOKEN_START.sub(r"\g<0> ", text)
