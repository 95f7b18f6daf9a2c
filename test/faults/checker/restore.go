package checker

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Restore says that the hub's etcd was put back to an older copy, so that its history forks. The lost branch
// runs from the copy to the restore. The members keep their one history.
type Restore struct {
	// The copy was taken at some moment between CopyBegan and CopyEnded.
	CopyBegan, CopyEnded time.Time
	// At is a time after the last request on the lost branch, and before the first on the restored one.
	At time.Time
	// Resumed is when the users of federation began to act again.
	Resumed time.Time
}

// SetRestore tells the log of its one restore.
func (l *Log) SetRestore(r Restore) { l.restore = &r }

// breaches judges each branch of the history by all the rules, and then what followed the restore for ghosts and reverts.
func (rs *Restore) breaches(requests []*request) []Violation {
	found := newHistory(filter(requests, rs.before)).breaches()
	restored := newHistory(rs.restoredBranch(requests))
	for _, v := range restored.breaches() {
		// What came before the copy is on both branches.
		if !slices.Contains(found, v) {
			found = append(found, v)
		}
	}
	return slices.Concat(found, rs.actsOnGhosts(requests), restored.reverts(rs.unattended))
}

func (rs *Restore) unattended(r *request) bool { return !rs.before(r) && r.ended.Before(rs.Resumed) }

func (rs *Restore) before(r *request) bool { return r.began.Before(rs.At) }

// lost reports whether the restore certainly undid the request.
func (rs *Restore) lost(r *request) bool {
	return r.cluster == Hub && r.began.After(rs.CopyEnded) && rs.before(r)
}

// restoredBranch returns the requests that made the clusters what they are after the restore.
func (rs *Restore) restoredBranch(requests []*request) (branch []*request) {
	for _, r := range requests {
		switch {
		case rs.lost(r):
		case !rs.before(r), r.ended.Before(rs.CopyBegan):
			branch = append(branch, r)
		case r.cluster != Hub:
			// Its effect stays, but its writer answers to the hub's lost branch.
			anonymous := *r
			anonymous.agent = ""
			branch = append(branch, &anonymous)
		default:
			// The copy may or may not hold it, as if it had been cut off.
			unanswered := *r
			unanswered.code = 0
			unanswered.answer = nil
			unanswered.shown = nil
			branch = append(branch, &unanswered)
		}
	}
	return branch
}

var (
	uidPattern     = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	versionPattern = regexp.MustCompile(`"resourceVersion":"(\d+)"`)
)

type objectVersion struct{ resource, namespace, name, version string }

// actsOnGhosts finds flyball's writes after the restore that name an object of the lost branch, or that were
// refused for resting on a version from it. Leases are exempt, since a refused renewal is how a process finds out.
func (rs *Restore) actsOnGhosts(requests []*request) (found []Violation) {
	ghosts := map[types.UID]*request{}
	lostVersions := map[objectVersion]bool{}
	for _, r := range filter(requests, func(r *request) bool { return r.writes() && rs.lost(r) }) {
		for _, o := range r.shown {
			lostVersions[objectVersion{r.resource, r.namespace, o.Name, o.ResourceVersion}] = true
			if r.verb == "create" {
				ghosts[o.UID] = r
			}
		}
	}
	for _, r := range requests {
		if rs.before(r) || !r.byFlyball() || r.home() != Hub || r.resource == "leases" {
			continue
		}
		if why := ghostIn(r, ghosts, lostVersions); why != "" {
			found = append(found, Violation{NoGhost, r.run(), fmt.Sprintf("%s by %s %s", r, r.agent, why)})
		}
	}
	return found
}

func ghostIn(r *request, ghosts map[types.UID]*request, lostVersions map[objectVersion]bool) string {
	for _, uid := range uidPattern.FindAll(r.body, -1) {
		if creation := ghosts[types.UID(uid)]; creation != nil {
			return "names the object of the lost " + creation.String()
		}
	}
	// The restored branch uses the same version numbers again, so one that the server took is no ghost's.
	if r.cluster != Hub || !r.refused() {
		return ""
	}
	for _, match := range versionPattern.FindAllSubmatch(r.body, -1) {
		if version := string(match[1]); lostVersions[objectVersion{r.resource, r.namespace, r.name, version}] {
			return "rests on the lost version " + version
		}
	}
	return ""
}
