"""Read one side of `bisect envs`, from whatever form the user has it in."""
