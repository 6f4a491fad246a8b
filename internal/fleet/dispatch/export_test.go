package dispatch

// Plan lets the benchmark plan a round without applying it.
var Plan = (*Dispatcher).plan
