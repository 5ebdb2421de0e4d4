"""The monitor joins the hosts to the analysis, and offers all that a user can do. It has no Qt."""
