"""xDSL's MLIR tokens, found by one regular expression: several times faster than its own lexer."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

# Possessive repeats throughout: xDSL's own pattern for strings takes exponential time on an open one.
STRING = r'"(?:[^"\\\n]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
BLANK = r"(?:\s++|//[^\n]*+)*+"
SUFFIX = r"(?:[0-9]++|[a-zA-Z$._-][a-zA-Z0-9$._-]*+)"
_BARE = r"[a-zA-Z_][a-zA-Z0-9_$.]*+"

_TOKEN = re.compile(
    rf"""{BLANK}(?:
        (?P<PUNCTUATION>->|\.\.\.|\{{-\#|\#-\}}|[:,=<>(){{}}\[\]+*?|/-])
      | (?P<PERCENT_IDENT>%{SUFFIX})
      | (?P<BARE_IDENT>{_BARE})
      | (?P<FLOAT_LIT>[0-9]++\.[0-9]*+(?:[eE][+-]?[0-9]+)?)
      | (?P<INTEGER_LIT>0x[0-9a-fA-F]++|[0-9]++)
      | (?P<HASH_IDENT>\#{SUFFIX})
      | (?P<EXCLAMATION_IDENT>!{SUFFIX})
      | (?P<CARET_IDENT>\^{SUFFIX})
      | (?P<STRING_LIT>{STRING})
      | (?P<AT_IDENT>@(?:{_BARE}|{STRING}))
      | (?P<EOF>\Z)
      | (?P<STRAY>.)
    )""",
    re.ASCII | re.VERBOSE,
)
_KINDS = {kind.name: kind for kind in MLIRTokenKind}


def is_blank(text: str) -> bool:
    """Whether `text` holds nothing but white space and comments."""
    return re.fullmatch(BLANK, text) is not None


class FastLexer(MLIRLexer):
    previous_end = 0
    """Where the token before the latest one ends."""

    def lex(self) -> MLIRToken:
        self.previous_end = self.pos
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None and match.lastgroup is not None
        group = match.lastgroup
        start, self.pos = match.span(group)
        if group == "STRING_LIT":
            # Escaped UTF-8, as in a path with accents, is text too. xDSL would take it for bytes.
            return Token(MLIRTokenKind.STRING_LIT, StringLiteral(start, self.pos, self.input))
        span = Span(start, self.pos, self.input)
        if group == "PUNCTUATION":
            return Token(KIND_BY_PUNCTUATION_SPELLING[match[group]], span)
        if group == "STRAY":
            is_string = match[group] == '"'
            reason = (
                "this string has no end, or a bad escape" if is_string else f"unexpected {match[group]!r}"
            )
            raise ParseError(span, reason)
        return Token(_KINDS[group], span)
