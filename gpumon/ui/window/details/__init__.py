"""The page that shows one job or one card in detail."""
