from tests.gateway.contract import Contract


class TestTelegram(Contract):
    pass
