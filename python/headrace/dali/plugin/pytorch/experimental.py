"""DALI's examples import its proxy whether or not they use it, so only its use is refused."""

from typing import NoReturn

from headrace import GraphError


class _Proxy:
    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise GraphError("DALI's proxy is not supported; headrace.torch.DataLoader does its job")


proxy = _Proxy()
