//go:build extended

package faults

import (
	"errors"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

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
	beforeItsCrash := func(r *run) bool { return !r.now().hit && !r.now().finished }
	rd.until(func() bool { return len(rd.runsWhere(beforeItsCrash)) == 0 })
	rd.replicas[0].end(syscall.SIGKILL)
	rd.armed.Store(false)
	rd.launchAll().awaitInCharge(rd.t)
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
			rd.replicas[0].cutWatches()
			time.Sleep(rd.upTo(time.Second))
			rd.refusal.Store(0)
		}
	}
}

func (rd *round) upTo(longest time.Duration) time.Duration {
	return time.Duration(rd.random.Int64N(int64(longest)))
}

// startOver has the user delete the run's objects at the chosen write, and make them again under the same names.
func startOver(_ *round, c call) (*http.Response, error) {
	response, n, err := c.send()
	if n == c.at {
		close(c.interrupt)
	}
	return response, err
}

func addStandby(rd *round) { rd.launchAll().awaitReady(rd.t) }

// freeze stops the holder until the standby is at work. Resumed, it cannot learn from any Lease that it has lost.
func freeze(rd *round) {
	holder := rd.replicas[0]
	holder.signal(rd.t, syscall.SIGSTOP)
	rd.strike()
	holder.cutOffLeases(true)
	holder.cutWatches()
	before := rd.progress()
	rd.until(func() bool { return rd.progress().writers > before.writers })
	time.Sleep(rd.upTo(500 * time.Millisecond))
	holder.signal(rd.t, syscall.SIGCONT)
	time.Sleep(2 * time.Second)
	holder.cutOffLeases(false)
}

func restart(component string) func(*round) {
	return func(rd *round) {
		rd.strike()
		rd.hub.Crash(rd.t, component)
	}
}

func (rd *round) eitherSignal() syscall.Signal {
	return []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[rd.random.IntN(2)]
}

func (rd *round) launchWithShards() replica {
	return rd.launch(slice("main", "--shards", strconv.Itoa(2+rd.random.IntN(3))))
}

func addShards(rd *round) { rd.launchWithShards().awaitReady(rd.t) }

// replaceReplicas ends the oldest replica and starts one, with a number of shards of its own, three times over.
func replaceReplicas(rd *round) {
	for i := 0; i < 3 && rd.playing.Err() == nil; i++ {
		signal := syscall.SIGTERM
		if i > 0 {
			signal = rd.eitherSignal()
		}
		rd.replicas[i].end(signal)
		rd.launchWithShards().awaitReady(rd.t)
		sleep(rd.playing, rd.upTo(time.Second))
	}
}

func addOverlap(rd *round) { rd.launch(slice("overlap")).awaitReady(rd.t) }

// replaceOverlap has the second slice go and come, three times over.
func replaceOverlap(rd *round) {
	for i := 0; i < 3 && rd.playing.Err() == nil; i++ {
		rd.replicas[i+1].end(rd.eitherSignal())
		addOverlap(rd)
		sleep(rd.playing, rd.upTo(time.Second))
	}
}
