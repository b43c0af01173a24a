"""Arguments, launches, threads and recorded cases."""
