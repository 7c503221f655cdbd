"""Import these from `crew.workspace.checkout`."""

from crew.workspace.checkout import Checkout, users_checkout

__all__ = ["Checkout", "users_checkout"]
