package placement

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// Cluster is a member as placement sees it.
type Cluster struct {
	Name, Region string
	Labels       labels.Set
	Taints       []v1alpha1.Taint
	Ready        bool
	// Since is from when the grace period counts: usually when Ready last changed.
	Since time.Time
}

// Target is a member that is meant to hold the object.
type Target struct {
	Cluster
	Share
	// Closed means that the member is tainted or unreachable, and so gets no more than it has.
	Closed bool
	// Lost means that the member has been unreachable past the grace period.
	Lost bool
	// Returning means that a taint had emptied the member, and has gone.
	Returning bool
}

// Selection is the members that are meant to hold an object.
type Selection struct {
	Targets []Target
	// Leaving are the members that may hold a copy and should not.
	Leaving []string
	// Drained is for the next record of an object that is divided.
	Drained []string
	// Wait, unless zero, is the time until the next grace period ends.
	Wait time.Duration
}

// Situation is what a selection depends on, beside the rules.
type Situation struct {
	Clusters []Cluster
	Old      Record
	// Copies are the members in which a copy is seen. The record may lack one, as when a member joins again.
	Copies sets.Set[string]
	// Needed are members that get the object whatever the rules say, because a workload there names it.
	Needed sets.Set[string]
	// Within, unless nil, are the only members that may be picked.
	Within sets.Set[string]
	Now    time.Time
	Grace  time.Duration
}

// Select picks the members. Being unreachable never unselects one; it only keeps it from being added.
func (r Rules) Select(in Situation) Selection {
	var s Selection
	// takeoverSince is since when some target could have taken over a share. It is zero if none could.
	var takeoverSince time.Time
	selected := r.Members(in.Clusters)
	for _, cluster := range in.Clusters {
		needed := in.Needed.Has(cluster.Name)
		repels := !needed && r.tainted(cluster, v1alpha1.NoSchedule)
		closed := !cluster.Ready || repels
		allowed := in.Within == nil || in.Within.Has(cluster.Name)
		picked := needed || (allowed && selected.Has(cluster.Name))
		entry, recorded := in.Old.Members[cluster.Name]
		hasCopy := in.Old.Holds(cluster.Name) || entry.Stays != "" || in.Copies.Has(cluster.Name)
		hadShare := entry.Replicas > 0 || entry.Lost
		drained := slices.Contains(in.Old.Drained, cluster.Name) || (hadShare && !picked && r.tainted(cluster, v1alpha1.NoExecute))
		returning := drained && picked && !closed
		if drained && !returning {
			s.Drained = append(s.Drained, cluster.Name)
		}
		if picked && (!closed || hasCopy) {
			s.Targets = append(s.Targets, Target{Cluster: cluster, Share: r.share(cluster.Name), Closed: closed, Returning: returning})
			if !closed && (takeoverSince.IsZero() || cluster.Since.Before(takeoverSince)) {
				takeoverSince = cluster.Since
			}
		} else if recorded || hasCopy {
			s.Leaving = append(s.Leaving, cluster.Name)
		}
	}
	// The grace period runs only while another member could take over. So nothing moves while all are
	// unreachable, nor when they come back one by one.
	for i, target := range s.Targets {
		if target.Ready {
			continue
		}
		wait := max(target.Since.Sub(in.Now), takeoverSince.Sub(in.Now)) + in.Grace
		switch {
		case in.Old.Members[target.Name].Lost:
			s.Targets[i].Lost = true
		case takeoverSince.IsZero():
		case wait <= 0:
			s.Targets[i].Lost = true
		case s.Wait == 0 || wait < s.Wait:
			s.Wait = wait
		}
	}
	return s
}

// SelectRecorded stands in for rules that cannot be read. It keeps to the members and the shares of the record, so that
// fail-over goes on between them. Nobody knows which taints are tolerated, so each closes its member, and none drains it.
func SelectRecorded(in Situation) (Rules, Selection) {
	r := Rules{Each: in.Old.Each, listed: in.Old.Holders(), shares: in.Old.Shares}
	in.Needed, in.Copies = nil, nil
	in.Clusters = slices.Clone(in.Clusters)
	for i, cluster := range in.Clusters {
		if len(cluster.Taints) > 0 {
			in.Clusters[i].Taints = []v1alpha1.Taint{{Effect: v1alpha1.NoSchedule}}
		}
	}
	return r, r.Select(in)
}

// Shares returns the record's shares.
func (r Rules) Shares(s Selection) map[string]Share {
	if r.shares == nil {
		return nil
	}
	shares := map[string]Share{}
	for _, target := range s.Targets {
		shares[target.Name] = target.Share
	}
	return shares
}

// Entries returns the record's members for an object that is copied whole.
func (s Selection) Entries() map[string]Entry {
	entries := map[string]Entry{}
	for _, target := range s.Targets {
		entries[target.Name] = Entry{}
	}
	for _, name := range s.Leaving {
		entries[name] = Entry{Leaving: true}
	}
	return entries
}
