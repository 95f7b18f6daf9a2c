//go:build extended

package compare

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/test/testbed"
)

// The measures that several works share.
const (
	seconds  = "time, s"
	cpu      = "CPU, s"
	memory   = "peak memory, MB"
	requests = "requests"
)

// meter takes a process's CPU and memory from the kernel, and its requests from the API servers' audit logs.
type meter struct {
	*testing.T
	process procfs.Proc
	agent   string
	logs    []*os.File
	counts  map[string]int

	figures       results.Figures
	cpuBefore     float64
	machineBefore procfs.CPUStat
	lapStart      time.Time
	awaitProfile  func()
}

// newMeter starts measuring now.
func newMeter(t *testing.T, running *testbed.Running, c contender, beds ...*testbed.Bed) *meter {
	process, err := procfs.NewProc(running.PID)
	testbed.Must(t, err)
	m := &meter{T: t, process: process, agent: c.agent, counts: map[string]int{}, figures: results.Figures{}}
	for _, bed := range beds {
		log, err := os.Open(filepath.Join(bed.Dir, "audit.log"))
		testbed.Must(t, err)
		t.Cleanup(func() { log.Close() })
		_, err = log.Seek(0, io.SeekEnd)
		testbed.Must(t, err)
		m.logs = append(m.logs, log)
	}
	m.cpuBefore, m.machineBefore, m.lapStart = m.cpuSoFar(), m.machine(), time.Now()
	m.awaitProfile = profile(t, c.profiles)
	return m
}

func (m *meter) cpuSoFar() float64 {
	stat, err := m.process.Stat()
	testbed.Must(m, err)
	return stat.CPUTime()
}

// machine is the CPU time of every process, the control plane's included.
func (m *meter) machine() procfs.CPUStat {
	machine, err := procfs.NewDefaultFS()
	testbed.Must(m, err)
	stat, err := machine.Stat()
	testbed.Must(m, err)
	return stat.CPUTotal
}

func busy(s procfs.CPUStat) float64 { return s.User + s.System + s.SoftIRQ }

// lap ends a phase of the work.
func (m *meter) lap(phase string) {
	took := time.Since(m.lapStart).Seconds()
	m.figures[phase+", s"], m.figures[seconds] = took, m.figures[seconds]+took
	m.lapStart = time.Now()
}

func (m *meter) awaitQuiet() {
	for m.readLogs(); ; {
		if time.Sleep(3 * time.Second); m.readLogs() == 0 {
			return
		}
	}
}

// finish waits for writes that trail the work, such as Events, since they are part of its cost.
func (m *meter) finish() results.Figures {
	m.awaitQuiet()
	var lines []string
	for _, what := range slices.SortedFunc(maps.Keys(m.counts), func(a, b string) int { return cmp.Compare(m.counts[b], m.counts[a]) }) {
		m.figures[requests] += float64(m.counts[what])
		lines = append(lines, fmt.Sprintf("%7d %s", m.counts[what], what))
	}
	if len(lines) == 0 {
		m.Fatalf("no request's user agent starts with %q", m.agent)
	}
	m.Logf("the commonest requests:\n%s", strings.Join(lines[:min(len(lines), 25)], "\n"))
	machine := m.machine()
	m.figures[cpu], m.figures["CPU of the machine, s"] = m.cpuSoFar()-m.cpuBefore, busy(machine)-busy(m.machineBefore)
	// A virtual machine's neighbours can spoil a run.
	m.figures["CPU withheld by the host, s"] = machine.Steal - m.machineBefore.Steal
	status, err := m.process.NewStatus()
	testbed.Must(m, err)
	m.figures[memory], m.figures["mapped files, MB"] = float64(status.VmHWM)/1e6, float64(status.RssFile)/1e6
	m.awaitProfile()
	return m.figures
}

// readLogs counts the requests that have been logged since it last did, and returns how many were writes of other than Leases.
func (m *meter) readLogs() (writes int) {
	for _, log := range m.logs {
		for lines := bufio.NewReader(log); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				_, err = log.Seek(-int64(len(line)), io.SeekCurrent)
				testbed.Must(m, err)
				break
			}
			var e auditv1.Event
			testbed.Must(m, json.Unmarshal(line, &e))
			if !strings.HasPrefix(e.UserAgent, m.agent) || e.Verb == "watch" && e.Stage != auditv1.StageResponseStarted {
				continue
			}
			resource := "discovery"
			if e.ObjectRef != nil {
				resource = path.Join(e.ObjectRef.Resource, e.ObjectRef.Subresource)
			}
			m.counts[fmt.Sprint(e.Verb, " ", resource, " ", e.ResponseStatus.Code)]++
			if resource != "leases" && !slices.Contains([]string{"get", "list", "watch"}, e.Verb) {
				writes++
			}
		}
	}
	return writes
}
