// Package scan tests that no hot query scans a collection. It runs Muster's real paths among many finished
// records, and reads their plans from MongoDB's profiler.
package scan
