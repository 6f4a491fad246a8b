// Package spec reads and checks what users write: settings, task files and token requests. It does no database
// work, so whether a pool or an earlier task exists is for the caller to check.
//
// A file is read in three steps: its bytes become a tree of text with positions, the tree fills a model type by
// its json tags, and the value goes through the same check that the server applies to a request. The checks fill
// in defaults in place, and a value that has passed once passes again unchanged.
package spec
