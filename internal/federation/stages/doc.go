// Package stages decides which members have which revision of an object that is rolled out in stages.
//
// # Versions and revisions
//
// An object's content is all of it but its metadata, its status and its replicas. Each content has a version, and is stored
// beside the object before a rollout names it. (history.go) So a member that waits can always be given its copy again.
//
// A revision is a version of the object together with a version of each ConfigMap, Secret and Service that its pods use. Those
// are its followers, and it is their leader. A follower has no rollout of its own. Each member gets the version that its
// leader's revision there names. (follow.go)
//
// # The state
//
// All else is one annotation, the State, which is written with the placement record and so before any copy that follows
// from it. Register adds a revision when something has changed. (register.go) Advance moves the newest through the
// stages. (advance.go) Both are pure. `flyball rollout` steers by editing the same annotation.
package stages
