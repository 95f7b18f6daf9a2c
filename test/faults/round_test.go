//go:build extended

package faults

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/test/faults/checker"
	"github.com/flyball-io/flyball/test/testbed"
)

// quiet is how long flyball must write nothing once the runs have settled. It is twice the longest time for
// which a controller puts off a status.
const quiet = 2 * time.Second

// round is some runs side by side, under one kind of fault, served by processes that are started for it.
type round struct {
	*rig
	plan
	t     *testing.T
	build build
	// random is for the goroutine of the test.
	random *rand.Rand
	// runs holds each by its name, and by the names of its attachments.
	runs   map[string]*run
	listed []*run
	// replicas are in the order of their start.
	replicas []replica
	audit    []*auditFile
	log      checker.Log

	// These belong to one fault each: the address of a second API server, the webhook, the process without a key,
	// and the times of a restore, with channels that close when it is done and when federation's users may go on.
	stale             string
	webhook           *webhook
	keyless           *process
	restore           checker.Restore
	restored, resumed chan struct{}

	// armed is set while the fault is to act on requests and watches.
	armed atomic.Bool
	// refusal, unless 0, is the status with which the proxies answer everything.
	refusal atomic.Int32
	// playing ends when every run has finished.
	playing context.Context
	// The runs wait at their marks until they are released, and flyball's writes until all have acted.
	arriving, acting sync.WaitGroup
	released         chan struct{}
	holding          atomic.Pointer[chan struct{}]

	mu        sync.Mutex
	writes    int
	writers   map[string]bool
	lastWrite time.Time
	watched   map[string]uint64
}

func (g *rig) newRound(t *testing.T, b build, p plan) *round {
	rd := &round{
		rig: g, plan: p, t: t, build: b, random: rand.New(rand.NewPCG(p.seed, 1)), runs: map[string]*run{},
		released: make(chan struct{}), restored: make(chan struct{}), resumed: make(chan struct{}),
		writers: map[string]bool{}, watched: map[string]uint64{},
	}
	for i, d := range p.draws {
		rd.addRun(p.nameOf(i), d)
	}
	shareTaints(rd.listed)
	for name, c := range g.clusters {
		rd.audit = append(rd.audit, followAudit(t, name, filepath.Join(c.Dir, "audit.log")))
	}
	// The ranges of Nodes that are older than the round are taken too.
	list(t, g.hub.REST, "faults", "nodes")
	// So are the claims of the members' own controllers.
	for _, name := range members {
		list(t, g.clusters[name].REST, "faults", "leases")
	}
	g.round.Store(rd)
	t.Cleanup(func() {
		g.round.Store(nil)
		for _, f := range rd.audit {
			if t.Failed() {
				f.read = f.start
				g.keep(t, f.String(), f.more(t))
			}
		}
	})
	if p.first != nil {
		p.first(rd)
	} else {
		rd.launchAll().awaitInCharge(t)
	}
	return rd
}

func (rd *round) addRun(name string, d draw) {
	r := &run{draw: d, name: name, clusters: rd.clusters, interrupt: make(chan struct{}), backups: map[string]*unstructured.Unstructured{}, tally: tally{writers: map[string]string{}}}
	switch {
	case rd.restores && d.federated:
		r.restored = rd.resumed
	case rd.restores:
		r.restored = rd.restored
	}
	rd.arriving.Add(1)
	r.reachedMark = sync.OnceFunc(func() {
		rd.arriving.Done()
		if rd.gathers {
			<-rd.released
		}
	})
	rd.acting.Add(1)
	r.actedAtMark = sync.OnceFunc(rd.acting.Done)
	rd.listed = append(rd.listed, r)
	rd.runs[name] = r
	for _, node := range []string{"-a", "-b"} {
		attachment := fmt.Sprintf("csi-%x", sha256.Sum256([]byte(name+"csi.sandbox.flyball.io"+name+node)))
		rd.runs[attachment] = r
	}
}

func (rd *round) runsWhere(holds func(*run) bool) []*run {
	return slices.DeleteFunc(slices.Clone(rd.listed), func(r *run) bool { return !holds(r) })
}

// runOf returns the run that a request or an event is about, or nil.
func (rd *round) runOf(urlPath string, body []byte) *run {
	return cmp.Or(rd.runs[checker.RunName.FindString(urlPath)], rd.runs[path.Base(urlPath)], rd.runs[string(checker.RunName.Find(body))])
}

func (rd *round) noteWrite() {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	rd.lastWrite = time.Now()
}

// wrote counts a write that has succeeded, and returns its number in the run.
func (rd *round) wrote(r *run, by checker.Writer) int {
	rd.mu.Lock()
	rd.writes++
	rd.writers[by.Identity] = true
	rd.mu.Unlock()
	n, handedOver := r.wrote(by)
	if handedOver && rd.handsOver {
		r.disturb()
	}
	return n
}

// progress is how many writes have succeeded, how many processes made them, and the time since the last attempt.
type progress struct {
	writes, writers int
	idle            time.Duration
}

func (rd *round) progress() progress {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	return progress{rd.writes, len(rd.writers), time.Since(rd.lastWrite)}
}

// until reports whether the condition came to hold before every run had finished.
func (rd *round) until(holds func() bool) bool {
	for !holds() && sleep(rd.playing, 5*time.Millisecond) {
	}
	return rd.playing.Err() == nil
}

func (rd *round) awaitRelease(ctx context.Context) {
	if held := rd.holding.Load(); held != nil {
		select {
		case <-*held:
		case <-ctx.Done():
		}
	}
}

// gather has every run begin the move of its mark, and returns a few writes into flyball's answer to them.
func (rd *round) gather() {
	rd.arriving.Wait()
	if rd.atMarks != nil {
		rd.atMarks(rd)
	}
	held := make(chan struct{})
	rd.holding.Store(&held)
	close(rd.released)
	rd.acting.Wait()
	before := rd.progress()
	close(held)
	more := 1 + rd.random.IntN(len(rd.listed))
	rd.until(func() bool { return rd.progress().writes >= before.writes+more })
}

func (rd *round) strike() {
	for _, r := range rd.listed {
		r.strike()
	}
}

// together does the same for every run, and returns those that it failed for.
func (rd *round) together(patience time.Duration, f func(*run, context.Context) error) (stuck []string) {
	ctx, cancel := context.WithTimeout(rd.t.Context(), patience)
	defer cancel()
	errs := make([]error, len(rd.listed))
	var running sync.WaitGroup
	for i, r := range rd.listed {
		running.Go(func() { errs[i] = f(r, ctx) })
	}
	running.Wait()
	for i, err := range errs {
		if err != nil {
			stuck = append(stuck, fmt.Sprintf("%s is stuck: %v", rd.listed[i], err))
		}
	}
	return stuck
}

// play takes the runs through their scenarios and the fault, and returns those that did not get through.
func (rd *round) play(patience time.Duration) (stuck []string) {
	if rd.prepare != nil {
		rd.prepare(rd)
	}
	var finish context.CancelFunc
	rd.playing, finish = context.WithCancel(context.Background())
	rd.armed.Store(true)
	go func() {
		defer finish()
		stuck = rd.together(patience, (*run).play)
	}()
	if rd.gathers {
		rd.gather()
	}
	if rd.act != nil {
		rd.act(rd)
	}
	<-rd.playing.Done()
	rd.armed.Store(false)
	return stuck
}

func (rd *round) readAudit() *checker.Log {
	for _, f := range rd.audit {
		testbed.Must(rd.t, rd.log.Add(f.cluster, f.more(rd.t)))
	}
	return &rd.log
}

// settle surveys the clusters until the checker finds the wanted end states and then silence. It returns what
// the checker still objects to when patience runs out.
func (rd *round) settle(want map[string]checker.EndState, quiet time.Duration) (objections []checker.Violation) {
	for deadline := time.Now().Add(testbed.Patience); ; {
		for rd.progress().idle < quiet/2 && time.Now().Before(deadline) {
			time.Sleep(quiet/2 - rd.progress().idle)
		}
		for name, c := range rd.clusters {
			if name == checker.Hub {
				list(rd.t, c.REST, checker.SurveyAgent, slices.Collect(maps.Keys(surveyed))...)
			} else {
				list(rd.t, c.REST, checker.SurveyAgent, "configmaps", "services", "deployments", "replicasets", "statefulsets", "pods", "persistentvolumeclaims")
			}
		}
		time.Sleep(quiet)
		list(rd.t, rd.hub.REST, checker.ClosingAgent, "persistentvolumes")
		objections = rd.readAudit().Ending(want, quiet)
		if len(objections) == 0 || time.Now().After(deadline) {
			return objections
		}
	}
}

// describe names the violation's run with all that was drawn for it.
func (rd *round) describe(v checker.Violation) string {
	if r := rd.runs[v.Run]; r != nil {
		v.Run = r.String()
	}
	return v.String()
}
