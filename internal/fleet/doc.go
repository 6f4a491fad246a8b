// Package fleet makes every change to hosts, tasks and pools: what users and agents ask for, and what the scheduler
// plans. Each change is one transaction that checks its conditions afresh and stores its events.
//
// Call a part of Fleet for a whole change. Packages that keep records of their own beside the fleet's, such as ci and
// netboot, use Write and the transitions of Tx. Queries are in package view.
package fleet
