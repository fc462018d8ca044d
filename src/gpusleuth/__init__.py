"""Find out why a GPU test went red. The public interface is `gpusleuth.api`."""
