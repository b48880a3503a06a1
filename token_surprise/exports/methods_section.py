"""A paragraph for a paper's methods section, made of what results record."""

from collections.abc import Iterator, Sequence

from inference.errors import InputError
from inference.results.result import Result, TextResult
from inference.results.scores import Scores

WORD_CORRECTION = (
    "Pimentel, T. and Meister, C. (2024). How to Compute the Probability of a Word. EMNLP."
)
MASKED_SCORING = (
    "Salazar, J., Liang, D., Nguyen, T. Q. and Kirchhoff, K. (2020). Masked Language Model "
    "Scoring. ACL."
)
WORD_MASKING = (
    "Kauf, C. and Ivanova, A. (2023). A Better Way to Do Masked Language Model Scoring. ACL."
)
CITATIONS = {
    "Pimentel and Meister (2024)": WORD_CORRECTION,
    "(Salazar et al., 2020)": MASKED_SCORING,
    "(Kauf and Ivanova, 2023)": WORD_MASKING,
}


def describe_methods(results: Sequence[Result]) -> str:
    """Write a paragraph for each distinct model and settings, and then the references cited."""
    text_results = [
        scored for result in results for scored in result.text_results if not scored.error
    ]
    if not text_results:
        raise InputError("These results record no model; give the scores that they were made of.")
    paragraphs = list(dict.fromkeys(" ".join(_sentences(scored)) for scored in text_results))
    text = "\n\n".join(paragraphs)
    references = [reference for citation, reference in CITATIONS.items() if citation in text]
    return "\n\n".join([text, *references])


def _sentences(result: TextResult) -> Iterator[str]:
    """Yield the paragraph for one result in pieces, which are to be joined with spaces."""
    settings = result.settings
    program = " ".join(filter(None, ["Token Surprise", settings.token_surprise_version]))
    if settings.is_hosted:
        yield f"Surprisal, in bits, was computed with {program} from the log-probabilities"
        yield f"that the host of {result.model} returned."
        return
    yield f"Surprisal, in bits, was computed with {program}, using {_describe_model(result)}."
    if settings.masking:
        yield "It is a pseudo-log-likelihood, hiding each token in turn (Salazar et al., 2020)."
        if settings.masking == "word":
            yield "The rest of the token's word was hidden too (Kauf and Ivanova, 2023)."
    elif settings.start_token:
        yield f"The start token {settings.start_token} was put first."
    else:
        yield "No start token was added, so a token with nothing before it was not scored."
    yield f"The model read at most {settings.window:,} tokens at once;"
    yield f"in a longer text, each further window scored {settings.stride:,} new tokens."
    if isinstance(result, Scores) and not settings.masking:
        yield _describe_words(result)


def _describe_model(result: TextResult) -> str:
    """Return a phrase such as "the model gpt2 (revision 607a30d, arithmetic in float32)"."""
    settings = result.settings
    facts = []
    if settings.revision:
        facts.append(f"revision {settings.revision}")
    if settings.adapter:
        facts.append(f"with the adapter {settings.adapter}")
    if settings.checkpoint:
        facts.append(f"with the weights of {settings.checkpoint}")
    if settings.quantize:
        facts.append(f"quantized: {settings.quantize}")
    if settings.dtype:
        facts.append(f"arithmetic in {settings.dtype}")
    else:
        facts.append(f"run by {settings.backend}")
    return f"the model {result.model} ({', '.join(facts)})"


def _describe_words(scores: Scores) -> str:
    """Return the sentences that say how the words' surprisal was computed."""
    # `Word.surprisal` is the corrected value, which is None where it could not be computed.
    if all(word.surprisal is None for word in scores.words):
        return "A word's surprisal is the plain sum over its tokens."
    if scores.settings.words != "whitespace":
        opening = "Words were cut by Unicode's rules, and a"
    else:
        opening = "A"
    return (
        f"{opening} word's surprisal is the sum over its tokens, corrected for the probability of "
        "its boundaries as in Pimentel and Meister (2024). Bits of whole texts are plain sums."
    )
