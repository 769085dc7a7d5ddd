//! The ring page, metrics and health checks of a namering server.
