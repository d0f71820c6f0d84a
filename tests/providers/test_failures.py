import pytest

from vaultos.providers.failures import ProviderError


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (400, "The input token count (9000) exceeds the maximum number of tokens", "overflow"),
        (400, "the request exceeds the available context size", "overflow"),
        (400, "This model's maximum prompt length is 131072", "overflow"),
        (400, "Please reduce the length of the messages or completion", "overflow"),
        (400, "Input is too long for requested model", "overflow"),
        (413, "Request Entity Too Large", "overflow"),
        (429, "Too many tokens, please wait before trying again", "rate_limit"),
        (429, "You exceeded your current quota. RESOURCE_EXHAUSTED", "rate_limit"),
        (None, "throttlingException: Too many tokens, please wait", "rate_limit"),
        (402, "Insufficient Balance", "no_credit"),
        (403, "Your team has used all available credits", "no_credit"),
        (400, "Please pass a valid API key", "bad_key"),
        (403, "Your input was flagged by moderation", "refusal"),
        (400, "The prompt triggered the content management policy", "refusal"),
        (400, "tool_use_failed", "cut"),
        (503, "Loading model", "overloaded"),
        (None, "Something went wrong", "overloaded"),
        (404, "model 'qwen' not found, try pulling it first", "bad_request"),
    ],
)
def test_kinds(status, said, kind):
    error = ProviderError(status, {"error": {"message": said}})
    assert error.kind == kind
    assert said in str(error)


def test_a_status_inside_a_stream_s_error_counts():
    assert (
        ProviderError(None, {"code": 402, "message": "Provider returned error"}).kind == "no_credit"
    )


@pytest.mark.parametrize("value", ["soon", "-5", "nan", ""])
def test_a_senseless_retry_after_is_ignored(value):
    assert ProviderError(429, "", {"retry-after": value}).retry_after is None
