// Package record defines hosts and tasks as the server stores them, and what follows from one record alone. It does
// no I/O.
//
// Records hold secrets and bookkeeping, so they never leave the server: each has an API method that returns the
// type of package model that the API carries.
package record
