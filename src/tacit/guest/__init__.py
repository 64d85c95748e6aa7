"""All that runs inside a sandbox. Agent code can subvert any of it, so none of it is trusted."""
