//go:build extended

package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// fault is one way to disturb a round. It needs only some of its fields.
type fault struct {
	name string
	// request stands between flyball and the API server for each request that concerns a run, and watch for each watch.
	request func(*round, call) (*http.Response, error)
	watch   watchFault
	// first starts the round's first replica, in place of a sound one.
	first func(*round)
	// prepare comes before the runs begin, atMarks when all of them wait at their marks, and act while they play.
	prepare, atMarks, act func(*round)

	// gathers has act wait until every run is in the middle of the move of its mark.
	gathers bool
	// handsOver counts a run as hit when one of its controllers changes hands between two writes to it.
	handsOver bool
	// restarts says that an API server starts during the round, and restores that it does so on older data.
	restarts, restores bool
	// sweeps has successive rounds go through every write of every scenario.
	sweeps bool
	// frontEnds runs flyball as its three drop-in front ends, in place of `flyball run`.
	frontEnds bool
	// etcdMembers is 3 for a round on a hub whose etcd has three members.
	etcdMembers int

	// recoversWithin, unless 0, is how long a move may go on after the fault has struck it.
	recoversWithin time.Duration
	// only names the scenarios that the fault can touch, unless it can touch all.
	only []string
	// scale multiplies the width of its rounds, unless 0. A fault that makes a round wait gets more runs out of each.
	scale float64
}

var (
	crash         = fault{name: "crash", sweeps: true, request: stopAtWrite, act: killAndReplace}
	laggingWatch  = fault{name: "lagging watch", watch: lag}
	lostAnswer    = fault{name: "lost answer", request: loseAnswers}
	frozenHolder  = fault{name: "freeze", gathers: true, prepare: addStandby, act: freeze}
	serverRestart = fault{name: "API server restart", gathers: true, restarts: true, act: restart("kube-apiserver")}
	etcdRestore   = fault{name: "etcd restore", gathers: true, restarts: true, restores: true, atMarks: copyEtcd, act: restoreEtcd, recoversWithin: time.Minute}
	expiry        = fault{name: "expired credentials", gathers: true, act: expireCredentials, recoversWithin: time.Minute}
)

// cycle gives the fault of each seed, by remainder.
var cycle = []fault{
	crash,
	laggingWatch,
	lostAnswer,
	frozenHolder,
	{name: "expired watch", watch: expire},
	{name: "same name", request: startOver, watch: lagUncounted},
	crash,
	{name: "429", request: refuse(http.StatusTooManyRequests), act: refuseAll(http.StatusTooManyRequests)},
	{name: "replicas", gathers: true, handsOver: true, prepare: addShards, act: replaceReplicas},
	serverRestart,
	{name: "merged events", watch: merge},
	crash,
	{name: "500", request: refuse(http.StatusInternalServerError), act: refuseAll(http.StatusInternalServerError)},
	{name: "overlapping slices", gathers: true, handsOver: true, prepare: addOverlap, act: replaceOverlap},
	{name: "etcd restart", gathers: true, act: restart("etcd")},
	{name: "staler API server", gathers: true, restarts: true, prepare: startStale, act: switchServers},

	etcdRestore,
	expiry,
	{name: "half-open connections", gathers: true, act: halfOpenConnections, recoversWithin: time.Minute, scale: 1.5},
	{name: "undecodable object", gathers: true, prepare: storeUndecodables, act: changeUndecodables, recoversWithin: time.Minute, only: []string{"graph", "federation", "selection"}, scale: 0.5},
	{name: "slow writes", gathers: true, prepare: addWebhook, act: slowAllWrites, scale: 1.2},
	{name: "slow admission", prepare: slowSomeNamespaces, act: awaitOtherNamespaces, scale: 1.2},
	{name: "absurd record", gathers: true, act: addAbsurdRecord, recoversWithin: time.Minute},
	{name: "idle record", gathers: true, act: addIdleRecord, recoversWithin: time.Minute},
	{name: "missing key", first: launchWithoutKey, prepare: addStandby, request: noteSigning, only: []string{"certificate"}, scale: 0.25},
	{name: "Lease namespaces", gathers: true, prepare: addFrontEndsWithOtherLeases, act: strikeUnlessFederated},

	asFrontEnds(crash),
	asFrontEnds(laggingWatch),
	asFrontEnds(lostAnswer),
	asFrontEnds(frozenHolder),
	asFrontEnds(serverRestart),
	asFrontEnds(etcdRestore),
	asFrontEnds(expiry),

	{name: "etcd leader lost", gathers: true, etcdMembers: 3, act: loseEtcdMember(true), recoversWithin: time.Minute, scale: 1.2},
	{name: "etcd follower lost", gathers: true, etcdMembers: 3, act: loseEtcdMember(false), recoversWithin: time.Minute, scale: 1.2},
}

func asFrontEnds(f fault) fault {
	f.name += ", front ends"
	f.frontEnds = true
	return f
}

// plan is all that follows from a seed.
type plan struct {
	fault
	seed  uint64
	draws []draw
}

// undisturbedSeed names the runs that have no fault.
const undisturbedSeed = 9999

// nameOf names a run. It follows from the seed, since the name decides which shard serves it.
func (p plan) nameOf(run int) string { return fmt.Sprintf("run-%04d%03d", p.seed, run) }

func planFor(seed uint64, width int) plan {
	place := int(seed % uint64(len(cycle)))
	p := plan{fault: cycle[place], seed: seed}
	if p.sweeps {
		p.draws = sweep(seed, width)
		return p
	}
	random := rand.New(rand.NewPCG(seed, 0))
	choice := scenariosNamed(p.only)
	if len(choice) == 0 {
		return p
	}
	for i := range max(1, int(float64(width)*cmp.Or(p.scale, 1))) {
		s := choice[(place+i)%len(choice)]
		p.draws = append(p.draws, draw{scenario: s, at: 1 + random.IntN(s.writes*2/3), burst: 1 + random.IntN(6), mark: random.IntN(len(s.moves))})
	}
	return p
}

// sweep returns the page of all crash points that follows those of the earlier seeds.
func sweep(seed uint64, width int) (draws []draw) {
	page := 0
	for earlier := range int(seed) {
		if cycle[earlier%len(cycle)].sweeps {
			page++
		}
	}
	points := crashPoints()
	for i := range width {
		draws = append(draws, points[(page*width+i)%len(points)])
	}
	return draws
}

// crashPoints returns every write of every scenario, in a fixed order that mixes them.
func crashPoints() (points []draw) {
	for i := range scenarios {
		for at := range scenarios[i].writes {
			points = append(points, draw{scenario: &scenarios[i], at: at + 1})
		}
	}
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	return points
}
