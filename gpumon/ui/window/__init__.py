"""The window is imported only when it first opens, as pyqtgraph is slow to load and large."""
