"""The passes of the native back end. Internal: they may change in any release."""
