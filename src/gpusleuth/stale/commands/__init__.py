"""Tell what a build's commands read and write, without running them."""
