"""The web inbox, the HTTP API and notifications. Needs the `server` extra."""

from sayso.records.errors import needs_extra

with needs_extra("server", "The server"):
    from sayso.server.app import create_app
    from sayso.server.notify import Apprise, Webhook, notifying
    from sayso.server.site import Caller

__all__ = ["Apprise", "Caller", "Webhook", "create_app", "notifying"]
