package store

// ToFormat2 is the migration's step, for tests that interrupt it.
var ToFormat2 = toFormat2
