// Package instance gives each instance of a ResourceGraphDefinition its children and its status, and deletes the
// children with the instance.
//
// # Words
//
// A definition adds a kind to the cluster, and an instance is an object of that kind. Package graph compiles the
// definition's newest revision into nodes, one for each entry of spec.resources. A node either renders objects, which are
// the instance's children, or is external and only reads objects. A key's Kind is the name of the instance's CRD, and a
// pass is one sync of one instance.
//
// # A pass
//
// Sync (instance.go) finds the instance in the cache. For a live one, converge (pass.go) does this:
//
//  1. It finds the revision in force, and its graph (kinds.go). Without a definition the instance is left as it is.
//  2. The graph hands out the nodes whose dependencies are ready, a level at a time. External nodes are read from the cache
//     (external.go). Rendered children are compared with the cache, and applied server-side if they differ (apply.go).
//  3. If no node waits or has failed, it prunes the children that were not rendered this time (remove.go).
//  4. It saves the instance's annotations (inventory.go), and writes the status if that has changed (status.go).
//
// A pass never waits for a child. It ends, and the child's next change wakes the instance. It also ends, with errNotYet and
// no report, when a watch that it needs has not filled: the watch wakes the instance when it has.
//
// For a terminating instance, finalize (remove.go) deletes the children one node at a time, in reverse order, and then
// removes the finalizer. It evaluates nothing, so it works when the definition is broken or gone.
//
// # What is stored
//
// Any write may be the process's last, so the next process needs only what is on the objects:
//
//   - Each child has the label applyset.kubernetes.io/part-of, with the id of its instance. Other controllers copy labels,
//     so an object is removed only if it is also known to have been applied here, from memory or from its managed fields.
//   - The instance has the finalizer and the inventory: the kinds and namespaces in which children may be. Both are
//     written before a child that needs them is applied. The inventory shrinks only once those children are gone.
//   - The instance has the order of its nodes, for deletion, and the record of applies: a digest of each child's manifest
//     and its effect (memory.go). The record only saves requests. With it, a settled instance costs no write, even
//     after a restart.
//   - The generated CRD has the policy, such as the ServiceAccount that children are written as.
//
// # Watches
//
// The instances of each generated CRD have a watch (kinds.go). Children and referenced objects have one for each kind and
// scope, which runs while some instance has an interest in it (watches.go). Each pass states its interests anew, and a change
// wakes only the instances that are interested in that object. A change to a CRD's schema replaces the watches of its kind.
//
// # Secrets
//
// The API server quotes the values that it refuses. An error about an object that a Secret can reach passes through
// redact before it gets into a status, an Event or the log.
package instance
