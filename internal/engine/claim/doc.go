// Package claim decides which process runs each controller, and until when it may write.
//
// Each process renews one Lease. Each controller has one more Lease, its claim, which names the
// holder of each range of namespaces and is written only on change. A holder counts for as long as
// some process Lease bears its identity.
//
// # From Leases to work
//
// leasewatch.go turns the watch of the Leases into a snapshot of members and claims. From that, assign.go says who
// should hold each range, plan.go what this process does about it, and holder.go does it. All processes reach the
// same answer without talking to each other. Members that can do all of a controller's work come before those that
// cannot. A record that has never been renewed has no say, and idle.go passes over a member that leaves its ranges free.
//
// # The process Lease
//
// A term lasts from joining (join.go) until the Lease is lost or released (term.go). The process writes only until a
// deadline that each renewal moves on, and others wait for longer than that before they void the Lease. When renewals
// are slow, timing.go lengthens both. A deadline is never moved back, so the Lease then shrinks only as time passes.
//
// The process Lease also tells whether etcd has been restored from an older copy. A process that finds it
// gone back stops writing, and restore.go has its caches rebuilt before it joins again.
//
// # The incumbent's Lease
//
// A program that flyball replaces knows nothing of claims, so its controllers also stand behind a guard
// on that program's own Lease. Holding that Lease stops all of the program's controllers, so flyball holds
// it only while it runs all of them. coverage.go tells from the members' records which are missing,
// standing.go names the states of the Lease, decide.go picks the next move, guard.go and swap.go make it,
// and permit.go tells the controllers.
//
// With nothing missing the Lease is kept: one process renews it, and all write while it is fresh.
//
// Otherwise it is the incumbent's to take. A standby incumbent only reads its Lease and cannot be seen, so
// flyball finds out by leaving the Lease free for a probation. If nobody takes it, the Lease is left open:
// it names flyball but is not renewed, and so expires for any incumbent that comes later. Each write then
// needs a recent read that shows the Lease unchanged.
//
// When a further controller goes missing for longer than a grace, the Lease is marked as closing. Every
// process stops the controllers behind it and says so in its record. Only then is the Lease offered, by
// emptying its holder, and a new probation begins. Soon after an offer that nobody took, the Lease is just left open.
package claim
