"""`jupyter mcp run`: a notebook as a service, with no browser.

`program` reads the cells, `kernel` runs them in one kernel, where `inside` sets the rules,
`workers` keeps such kernels going behind a gateway, and `service` gives that gateway its way in.
"""
