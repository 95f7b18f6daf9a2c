package placement

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// Site is a member as placement sees it.
type Site struct {
	Name, Region string
	Labels       labels.Set
	Taints       []v1alpha1.Taint
	// Ready has had its value since Since.
	Ready bool
	Since time.Time
}

// Seat is a member that is meant to hold the object.
type Seat struct {
	Site
	Share
	// Closed keeps it to what it has: it is tainted or unreachable.
	Closed bool
	// Lost means that it has been unreachable past the grace period.
	Lost bool
}

// Selection is who is meant to hold an object.
type Selection struct {
	Seats []Seat
	// Leaving are the members that may hold a copy and should not.
	Leaving []string
	// Wait, unless zero, is when a grace period ends.
	Wait time.Duration
}

// Situation is what a selection depends on, beside the rules.
type Situation struct {
	Sites []Site
	Old   Record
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
	var witness time.Time
	for _, site := range in.Sites {
		needed := in.Needed.Has(site.Name)
		closed := !site.Ready || !needed && r.tainted(site, v1alpha1.NoSchedule)
		picked := needed || r.picks(site) && (in.Within == nil || in.Within.Has(site.Name))
		if picked && (!closed || in.Old.Holds(site.Name)) {
			s.Seats = append(s.Seats, Seat{Site: site, Share: r.share(site.Name), Closed: closed})
			if !closed && (witness.IsZero() || site.Since.Before(witness)) {
				witness = site.Since
			}
		} else if _, recorded := in.Old.Members[site.Name]; recorded {
			s.Leaving = append(s.Leaving, site.Name)
		}
	}
	// The grace period runs only while another member could take over. So nothing moves while all are
	// unreachable, nor when they come back one by one.
	for i, seat := range s.Seats {
		if seat.Ready {
			continue
		}
		wait := max(seat.Since.Sub(in.Now), witness.Sub(in.Now)) + in.Grace
		switch {
		case in.Old.Members[seat.Name].Lost:
			s.Seats[i].Lost = true
		case witness.IsZero():
		case wait <= 0:
			s.Seats[i].Lost = true
		case s.Wait == 0 || wait < s.Wait:
			s.Wait = wait
		}
	}
	return s
}

// Entries returns the record's members for an object that is copied whole.
func (s Selection) Entries() map[string]Entry {
	entries := map[string]Entry{}
	for _, seat := range s.Seats {
		entries[seat.Name] = Entry{}
	}
	for _, name := range s.Leaving {
		entries[name] = Entry{Leaving: true}
	}
	return entries
}
