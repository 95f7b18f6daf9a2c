//go:build extended

package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

// fault is one way to disturb a round. It needs only some of its functions.
type fault struct {
	name string
	// request stands between flyball and the API server for each request that concerns a run, and watch for each watch.
	request func(*round, call) (*http.Response, error)
	watch   watchFault
	// prepare comes before the runs begin, and act while they play.
	prepare, act func(*round)
	// gathers has act wait until every run is in the middle of the move of its mark.
	gathers bool
	// handsOver counts a run as hit when one of its controllers changes hands between two writes to it.
	handsOver bool
	// restarts says that an API server starts during the round.
	restarts bool
}

var crash = &fault{name: "crash", request: stopAtWrite, act: killAndReplace}

// cycle gives the fault of each seed, by remainder.
var cycle = []*fault{
	crash,
	{name: "lagging watch", watch: lag},
	{name: "lost answer", request: loseAnswers},
	{name: "freeze", gathers: true, prepare: addStandby, act: freeze},
	{name: "expired watch", watch: expire},
	{name: "same name", request: startOver, watch: func(s *stream, e event) error { e.run = nil; return lag(s, e) }},
	crash,
	{name: "429", request: refuse(http.StatusTooManyRequests), act: refuseAll(http.StatusTooManyRequests)},
	{name: "replicas", gathers: true, handsOver: true, prepare: addShards, act: replaceReplicas},
	{name: "API server restart", gathers: true, restarts: true, act: restart("kube-apiserver")},
	{name: "merged events", watch: merge},
	crash,
	{name: "500", request: refuse(http.StatusInternalServerError), act: refuseAll(http.StatusInternalServerError)},
	{name: "overlapping slices", gathers: true, handsOver: true, prepare: addOverlap, act: replaceOverlap},
	{name: "etcd restart", gathers: true, act: restart("etcd")},
	{name: "staler API server", gathers: true, restarts: true, prepare: startStale, act: switchServers},
}

// plan is all that follows from a seed.
type plan struct {
	*fault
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
	dice := rand.New(rand.NewPCG(seed, 0))
	for i := range width {
		s := &scenarios[(place+i)%len(scenarios)]
		p.draws = append(p.draws, draw{scenario: s, at: 1 + dice.IntN(s.writes*2/3), burst: 1 + dice.IntN(6), mark: dice.IntN(len(s.moves))})
	}
	if p.fault == crash {
		// Each crash round takes the next page of all crash points.
		crashes := func(faults []*fault) int {
			return len(slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool { return f != crash }))
		}
		page, points := int(seed/uint64(len(cycle)))*crashes(cycle)+crashes(cycle[:place]), crashPoints()
		for i := range p.draws {
			p.draws[i] = points[(page*width+i)%len(points)]
		}
	}
	return p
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

// stopAtWrite lets the run's chosen write be the last of this process's to reach it. For the run that is a crash
// at this very moment, although the process lives until the other runs have come to theirs.
func stopAtWrite(_ *round, c call) (*http.Response, error) {
	if c.now().hit {
		return testbed.Answer(http.StatusTooManyRequests, 0), nil
	}
	response, n, err := c.send()
	if n == c.at {
		c.update(func(t *tally) { t.hit = true })
		return nil, errors.Join(errCut, response.Body.Close())
	}
	return response, err
}

func killAndReplace(rd *round) {
	rd.until(func() bool {
		return !slices.ContainsFunc(rd.listed, func(r *run) bool { t := r.now(); return !t.hit && !t.finished })
	})
	rd.fleet[0].end(rd.t, syscall.SIGKILL)
	rd.armed.Store(false)
	rd.launch("main").await(rd.t, true)
}

// loseAnswers lets some writes in a row succeed, and answers with a broken connection, a 500 or a 504.
func loseAnswers(_ *round, c call) (*http.Response, error) {
	response, n, err := c.send()
	if n < c.at || n >= c.at+c.burst {
		return response, err
	}
	c.disturb()
	if code := []int{0, http.StatusInternalServerError, http.StatusGatewayTimeout}[n%3]; code != 0 {
		return testbed.Answer(code, 0), response.Body.Close()
	}
	return nil, errors.Join(errCut, response.Body.Close())
}

// longestRefusal ends a burst early. Backoff doubles, so a whole burst on a key that has failed before can outlast a round.
const longestRefusal = 30 * time.Second

// refuse answers some of the run's requests in a row with the code, every third with Retry-After.
func refuse(code int) func(*round, call) (*http.Response, error) {
	return func(_ *round, c call) (*http.Response, error) {
		var nth int
		c.update(func(t *tally) {
			if t.spent == 0 && c.counts && t.writes+1 >= c.at {
				t.refusedUntil = time.Now().Add(longestRefusal)
			}
			if time.Now().Before(t.refusedUntil) && t.spent <= c.burst {
				t.spent++
				nth = t.spent
			}
		})
		if nth == 0 {
			response, _, err := c.send()
			return response, err
		}
		c.disturb()
		return testbed.Answer(code, []int{1, 0, 0}[nth%3]), nil
	}
}

// refuseAll adds three bursts in which lists, watches and lease renewals get the code too.
func refuseAll(code int) func(*round) {
	return func(rd *round) {
		for i := 0; i < 3 && sleep(rd.playing, rd.upTo(2*time.Second)); i++ {
			rd.refusal.Store(int32(code))
			rd.fleet[0].cutWatches()
			time.Sleep(rd.upTo(time.Second))
			rd.refusal.Store(0)
		}
	}
}

func (rd *round) upTo(longest time.Duration) time.Duration {
	return time.Duration(rd.dice.Int64N(int64(longest)))
}

// startOver has the user delete the run's objects at the chosen write, and make them again under the same names.
func startOver(_ *round, c call) (*http.Response, error) {
	response, n, err := c.send()
	if n == c.at {
		close(c.again)
	}
	return response, err
}

func addStandby(rd *round) { rd.launch("main").await(rd.t, false) }

// freeze stops the holder until the standby is at work. Resumed, it cannot learn from any Lease that it has lost.
func freeze(rd *round) {
	holder := rd.fleet[0]
	holder.signal(rd.t, syscall.SIGSTOP)
	rd.strike()
	holder.estranged.Store(true)
	holder.cutWatches()
	_, before, _ := rd.progress()
	rd.until(func() bool { _, writers, _ := rd.progress(); return writers > before })
	time.Sleep(rd.upTo(500 * time.Millisecond))
	holder.signal(rd.t, syscall.SIGCONT)
	time.Sleep(2 * time.Second)
	holder.estranged.Store(false)
}

func restart(component string) func(*round) {
	return func(rd *round) {
		rd.strike()
		rd.hub.Crash(rd.t, component)
	}
}

func (rd *round) eitherSignal() syscall.Signal {
	return []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[rd.dice.IntN(2)]
}

func (rd *round) launchReplica() *process {
	return rd.launch("main", "--shards", strconv.Itoa(2+rd.dice.IntN(3)))
}

func addShards(rd *round) { rd.launchReplica().await(rd.t, false) }

// replaceReplicas ends the oldest replica and starts one, with a number of shards of its own, three times over.
func replaceReplicas(rd *round) {
	for i := 0; i < 3 && rd.playing.Err() == nil; i++ {
		signal := syscall.SIGTERM
		if i > 0 {
			signal = rd.eitherSignal()
		}
		rd.fleet[i].end(rd.t, signal)
		rd.launchReplica().await(rd.t, false)
		sleep(rd.playing, rd.upTo(time.Second))
	}
}

func addOverlap(rd *round) { rd.launch("overlap").await(rd.t, false) }

// replaceOverlap has the second slice go and come, three times over.
func replaceOverlap(rd *round) {
	for i := 0; i < 3 && rd.playing.Err() == nil; i++ {
		rd.fleet[i+1].end(rd.t, rd.eitherSignal())
		addOverlap(rd)
		sleep(rd.playing, rd.upTo(time.Second))
	}
}
