"""Where kernels run: in this process, or on Ray, joined by ZeroMQ under a clock."""
