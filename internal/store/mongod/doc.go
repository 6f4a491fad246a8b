// Package mongod gets and runs the private MongoDB that Muster uses when it is
// given no other: a one-node replica set on loopback, with authentication.
//
// Call [Find] for a binary, [Start] to run it, and [Server.Stop] after closing
// everything that uses it. The server's folder holds:
//
//	db/           MongoDB's data
//	uri           the connection string, which also records the port and password
//	keyfile       the replica set's key, new at every start
//	mongod.log    the log, whose older part moves to mongod.log.1
//	owner.lock    locked by the process that called Start
//	process.lock  locked by mongod, through an inherited descriptor
//	initialising  present only until the first start has succeeded
package mongod
