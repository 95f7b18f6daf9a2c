// Package status tells from the Leases who runs what.
package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/cli/prune"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// State is where a controller, a process or an incumbent's Lease stands.
type State string

// The states of a controller.
const (
	// Active has a live holder for each range.
	Active State = "active"
	// Degraded is Active with a problem.
	Degraded State = "degraded"
	// Partial has a live holder for only some ranges.
	Partial State = "partial"
	// Waiting is configured in a live process, and has no holder.
	Waiting State = "waiting"
	// Dormant waits for the cluster to serve its API.
	Dormant State = "dormant"
	// NotRun is configured in no live process.
	NotRun State = "not run"
)

// The states of a process and of an incumbent's Lease.
const (
	Live    State = "live"
	Expired State = "expired"
	Free    State = "free"
	// Ours is held by flyball, and Foreign by another program.
	Ours       State = "held by flyball"
	Foreign    State = "held by another program"
	Unreadable State = "not readable"
)

// Report is who runs what.
type Report struct {
	Controllers []Controller `json:"controllers"`
	Processes   []Process    `json:"processes"`
	Incumbents  []Incumbent  `json:"incumbents"`
	// Federation has a hub's stray copies. Read leaves it empty.
	Federation prune.Report `json:"federation,omitzero"`
}

// Narrow leaves each divided controller with only the holder of the range that the namespace falls in.
func (r Report) Narrow(namespace string) {
	for i, c := range r.Controllers {
		for index, holder := range c.Holders {
			if (claim.Range{Index: index, Of: len(c.Holders)}).Contains(namespace) {
				r.Controllers[i].Holders = []string{holder}
			}
		}
	}
}

func (r Report) countClaims() {
	held := map[string]int{}
	for _, c := range r.Controllers {
		for _, holder := range c.Holders {
			held[holder]++
		}
	}
	for i, p := range r.Processes {
		r.Processes[i].Claims = held[p.Identity]
	}
}

// Controller is one controller, across all processes.
type Controller struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Holders has the live process that holds each range, or "".
	Holders []string `json:"holders,omitempty"`
	// Standbys could take over at once. Waiting are the other processes that are configured with it.
	Standbys []string  `json:"standbys,omitempty"`
	Waiting  []string  `json:"waiting,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	// Incumbent is the Lease of another program that is live and may be running it instead.
	Incumbent string `json:"incumbent,omitempty"`
}

// Problem is something that a controller cannot serve in one process.
type Problem struct {
	Process string `json:"process"`
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// Process is a flyball process that has not released its Lease.
type Process struct {
	Identity string    `json:"identity"`
	Slice    string    `json:"slice"`
	Version  string    `json:"version"`
	State    State     `json:"state"`
	Joined   time.Time `json:"joined"`
	Renewed  time.Time `json:"renewed"`
	// Shards is the process's own setting. Claims counts the ranges and singletons that it holds.
	Shards int `json:"shards"`
	Claims int `json:"claims"`

	record claim.Record
}

// Incumbent is the Lease of a program that flyball replaces.
type Incumbent struct {
	Lease  string `json:"lease"`
	State  State  `json:"state"`
	Holder string `json:"holder,omitempty"`
	// Open says that flyball works without renewing the Lease, so that the program can take it.
	Open bool `json:"open,omitempty"`
	// Missing are the program's controllers that flyball, which holds the Lease or waits for it, does not run.
	Missing []loop.Missing `json:"missing,omitempty"`
}

func processes(leases []*coordinationv1.Lease, now time.Time) []Process {
	list := []Process{}
	for _, lease := range leases {
		if m, ok := claim.ReadMember(lease); ok {
			p := Process{Identity: m.Identity, Slice: m.Slice, Version: m.Version, State: Live, Joined: m.Joined, Renewed: m.Renewed, Shards: max(m.Shards, 1), record: m.Record}
			if expired(lease, now) {
				p.State = Expired
			}
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b Process) int {
		return cmp.Or(cmp.Compare(a.Slice, b.Slice), cmp.Compare(a.Identity, b.Identity))
	})
	return list
}

func expired(lease *coordinationv1.Lease, now time.Time) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return lease.Spec.RenewTime == nil || now.After(lease.Spec.RenewTime.Add(duration))
}

// incumbentLeases names, as namespace/name, the usual Leases and any other that a process guards.
func incumbentLeases(expected loop.Slice, processes []Process) []string {
	names := sets.New[string]()
	for _, in := range expected.Incumbents {
		names.Insert(in.String())
	}
	for _, p := range processes {
		names.Insert(p.record.Guards...)
	}
	return sets.List(names)
}

// missing returns, by incumbent's Lease, what the live processes leave unrun.
func missing(leases []*coordinationv1.Lease, now time.Time) map[string][]claim.Missing {
	return claim.FindMissing(slices.DeleteFunc(slices.Clone(leases), func(lease *coordinationv1.Lease) bool {
		_, process := claim.ReadMember(lease)
		return process && expired(lease, now)
	}))
}

func incumbent(lease *coordinationv1.Lease, processes []Process, now time.Time) Incumbent {
	in := Incumbent{Lease: lease.Namespace + "/" + lease.Name, State: Foreign, Holder: ptr.Deref(lease.Spec.HolderIdentity, "")}
	guarded := slices.ContainsFunc(processes, func(p Process) bool { return p.State == Live && slices.Contains(p.record.Guards, in.Lease) })
	switch standing := claim.ReadStanding(lease); {
	case in.Holder == "":
		in.State = Free
	case standing == claim.Open && guarded:
		in.State = Ours
		in.Open = true
	case expired(lease, now):
		in.State = Expired
	case standing != claim.Foreign:
		in.State = Ours
	}
	return in
}

// controllers reports on the expected controllers, and on any other that a live process names, as a process of a later release may.
func controllers(expected loop.Slice, leases []*coordinationv1.Lease, r Report) []Controller {
	live := slices.DeleteFunc(slices.Clone(r.Processes), func(p Process) bool { return p.State != Live })
	claims := map[string][]string{}
	for _, c := range expected.Controllers {
		claims[c.Name] = nil
	}
	for _, p := range live {
		for _, name := range slices.Concat(p.record.Ready, p.record.Waiting) {
			claims[name] = nil
		}
	}
	for _, lease := range leases {
		name, holders, ok := claim.ReadClaim(lease)
		if _, known := claims[name]; ok && known {
			claims[name] = holders
		}
	}
	list := []Controller{}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		c := controller(name, claims[name], live)
		lease := expected.Incumbents[name].String()
		if c.Holders == nil && slices.ContainsFunc(r.Incumbents, func(in Incumbent) bool { return in.Lease == lease && in.State == Foreign }) {
			c.Incumbent = lease
		}
		list = append(list, c)
	}
	return list
}

func controller(name string, claimed []string, live []Process) Controller {
	c := Controller{Name: name, Holders: make([]string, len(claimed))}
	held, dormant := 0, 0
	for _, p := range live {
		// A process that is no longer ready has stopped working, although the claim may still name it.
		ready := slices.Contains(p.record.Ready, name)
		for i, holder := range claimed {
			if ready && holder == p.Identity && c.Holders[i] == "" {
				c.Holders[i] = holder
				held++
			}
		}
		if ready && !slices.Contains(claimed, p.Identity) {
			c.Standbys = append(c.Standbys, p.Identity)
		}
		if slices.Contains(p.record.Waiting, name) {
			c.Waiting = append(c.Waiting, p.Identity)
		}
		if slices.Contains(p.record.Dormant, name) {
			dormant++
		}
		for _, problem := range p.record.Problems[name] {
			c.Problems = append(c.Problems, Problem{Process: p.Identity, Subject: problem.Subject, Message: problem.Message})
		}
	}
	switch configured := len(c.Standbys) + len(c.Waiting); {
	case held == 0 && configured == 0:
		c.State = NotRun
	case held == 0 && configured == dormant:
		c.State = Dormant
	case held == 0:
		c.State = Waiting
	case held < len(claimed):
		c.State = Partial
	case slices.ContainsFunc(c.Problems, func(p Problem) bool { return slices.Contains(c.Holders, p.Process) }):
		c.State = Degraded
	default:
		c.State = Active
	}
	if held == 0 {
		c.Holders = nil
	}
	return c
}
