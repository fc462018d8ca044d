"""Where a pull request comes from: a local range, a CI bundle or GitHub."""
