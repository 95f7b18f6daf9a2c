// Package propagation keeps copies of the hub's objects in the members, and merges their status back.
//
// # Two kinds of sync
//
// No sync waits on two clusters. An object therefore has one key for the hub, and one more for each member,
// with the member's name in Key.Cluster.
//
// The hub's sync (hubsync.go) reads the members only from watches. It takes these steps:
//
//  1. Admit. Is the object federated, in itself, through its Namespace or because a workload needs it? (admit.go and takeall.go)
//  2. Plan. Which members hold it, with what share, and which copies must stay where they are no longer selected?
//     (place.go, divide.go and leave.go, with package placement)
//  3. Record the plan on the object, together with the finalizer. (place.go)
//  4. Dispatch. Set each member's desired copy, and wake the keys of those that lack it. (dispatch.go)
//  5. Publish the merged status, and a line about each member. (publish.go)
//
// For an object that is being deleted, it has the copies removed instead, and then takes the finalizer off. (release.go)
// In a Namespace that has lost its label, the copies stay whatever becomes of the object.
// Elsewhere, one that has opted out leaves every member, and the hub is its replacement. (handback.go)
// While an object's rules cannot be read, its record stands in for them, and only numbers of replicas change. (recorded.go)
//
// A member's sync (membersync.go) applies or deletes one copy, notes the result, and wakes the hub's key if the
// result is new. A member gets only a few workers (limits.go), so a member that hangs delays no other.
//
// # Namespaces
//
// A Namespace's rules bound those of its contents. (rules.go) Users can edit a record, so a member's sync checks the bound
// again before it makes a copy. Picks are stored on the Namespace before any plan follows them (pick.go), and a key for each
// member measures its free capacity when a pick asks for that. (capacity.go)
//
// On a shared hub only labelled objects are cached whole. What a Namespace opts in is found in a watch of metadata and read
// live, and gets a label with its finalizer.
//
// # What is stored
//
// The record is written before any copy that it names, so a deletion always knows which members to wait for.
// A copy has a label with its hub's ID. An object in a member without that label is changed only if it is to be adopted.
// Its former owners then lose the fields that the hub sets. (takeover.go)
//
// The two kinds of sync talk through deliveries (deliveries.go), which are only in memory. A new holder of the
// claim rebuilds them by syncing every object.
//
// # Unselected is not deleted
//
// A member that is no longer selected is Leaving in the record. Its copy is not written to again, but to scale it down,
// and Stays says why it is still there. Two checks come before it goes. The hub's sync waits for the replacement, and for
// the workloads that may need the copy (leave.go and inuse.go). The member's sync then reads the pods live, and
// frees any claims that the copy owns (depart.go). A workload's entry lasts until its last pod has stopped, so the
// records alone say when a member is empty.
//
// Replicas are given up against what the watches show, less what this process has already taken away (reduction.go).
// A workload that is to be adopted is read before it is planned. (adoptable.go)
//
// # Members take turns
//
// A divided Deployment's maxSurge and maxUnavailable are split between the copies that have pods to replace, and one that
// gets nothing is paused. (rolling.go) The record has the most that each member may be using. It rises before the copy is
// written, and falls only when the member's status answers the last write. A copy's digest ends in its turn.
//
// A copy's replicas are left to an autoscaler that the member has of its own. (ownscaler.go)
//
// # Stages
//
// Between the plan and the record, package stages says which revision each member is to hold, and a member that waits
// gets its copy from the stored content of that. (stages.go and history.go) A workload's ConfigMaps, Secrets and Services
// follow its revisions, and reach a member before it does. (followers.go)
//
// # The hub may go back in time
//
// Each copy has a revision, which is stored with the record before the copy is written. A copy with a later revision than
// the hub knows of is from a history that a restore has undone. While a plan would change or remove such a copy, the
// object is held and no member is written to. (restore.go) A copy without an original has no key, so nothing touches it.
//
// # Unknown is not absent
//
// What a member's watch shows of an object is an observation (observe.go). While the member is unready or its watch is
// not current, the observation has an error, and nothing is concluded from a missing copy. A copy counts as deleted
// only after a live read. The copy of an earlier object of the same name is read live too. (leftover.go)
//
// # Kinds and members
//
// One key keeps the watches of the hub's kinds (hubkind.go) and the connections to the members (connection.go), and
// publishes them as a snapshot (snapshot.go). When the snapshot changes in a way that bears on a plan, every object is
// woken. Another key installs the admission policy that protects a request to orphan, and the role of policy editors. (install.go)
package propagation
