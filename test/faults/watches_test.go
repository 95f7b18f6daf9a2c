//go:build extended

package faults

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// event is one frame of a watch.
type event struct {
	frame   []byte
	arrived time.Time
	kind    watch.EventType
	uid     types.UID
	// run is nil unless the event is about one.
	run *run
}

func (e event) disturb() {
	if e.run != nil {
		e.run.disturb()
	}
}

// stream is one watch on its way through the proxy.
type stream struct {
	ctx    context.Context
	events chan event
	out    io.Writer
	random *rand.Rand
	// expire has the next watch of the same objects refused as too old.
	expire func()
}

// watchFault deals with an event, and with as many of those after it as it likes. An error ends the watch.
type watchFault func(s *stream, first event) error

// relay puts the round's fault between the watch and its reader.
func (rd *round) relay(ctx context.Context, response *http.Response, name string, expire func()) {
	source := response.Body
	protobuf := strings.Contains(response.Header.Get("Content-Type"), "protobuf")
	reader, writer := io.Pipe()
	response.Body = reader
	s := &stream{ctx: ctx, events: make(chan event, 1024), out: writer, expire: expire, random: rd.randomFor(name)}
	go func() {
		defer close(s.events)
		for frames := bufio.NewReader(source); ; {
			e, err := readEvent(frames, protobuf)
			if err != nil {
				return
			}
			e.arrived = time.Now()
			e.run = rd.runOf("", e.frame)
			select {
			case s.events <- e:
			case <-ctx.Done():
				return
			}
		}
	}()
	go func() {
		defer writer.Close()
		defer source.Close()
		for e := range s.events {
			treat := rd.watch
			if !rd.armed.Load() || e.kind == watch.Error {
				treat = (*stream).deliver
			}
			if treat(s, e) != nil {
				return
			}
		}
	}()
}

// randomFor returns the random numbers of the next watch of the name.
func (rd *round) randomFor(name string) *rand.Rand {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	rd.watched[name]++
	return rand.New(rand.NewPCG(rd.seed, uint64(crc32.ChecksumIEEE([]byte(name)))<<32|rd.watched[name]))
}

func readEvent(frames *bufio.Reader, protobuf bool) (e event, err error) {
	var head metav1.WatchEvent
	var object metav1.PartialObjectMetadata
	if protobuf {
		var size []byte
		if size, err = frames.Peek(4); err != nil {
			return e, err
		}
		e.frame = make([]byte, 4+binary.BigEndian.Uint32(size))
		var wrapped runtime.Unknown
		if _, err = io.ReadFull(frames, e.frame); err == nil {
			err = errors.Join(head.Unmarshal(e.frame[4:]), wrapped.Unmarshal(bytes.TrimPrefix(head.Object.Raw, []byte("k8s\x00"))))
		}
		// The first field of every object is its metadata. An error has none.
		if err == nil && head.Type != string(watch.Error) {
			err = object.Unmarshal(wrapped.Raw)
		}
	} else if e.frame, err = frames.ReadBytes('\n'); err == nil {
		if err = json.Unmarshal(e.frame, &head); err == nil {
			err = json.Unmarshal(head.Object.Raw, &object)
		}
	}
	e.kind, e.uid = watch.EventType(head.Type), object.UID
	return e, err
}

func (s *stream) deliver(e event) error {
	_, err := s.out.Write(e.frame)
	return err
}

func (s *stream) upTo(longest time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(longest)))
}

// gather returns the event and those that come in the time after it.
func (s *stream) gather(first event, wait time.Duration) []event {
	sleep(s.ctx, wait)
	events := []event{first}
	for len(s.events) > 0 {
		events = append(events, <-s.events)
	}
	return events
}

// lag delays each event by 0.1 to 0.6 s, and one in forty by up to 2 s more. They keep their order.
func lag(s *stream, e event) error {
	delay := 100*time.Millisecond + s.upTo(500*time.Millisecond)
	if s.random.IntN(40) == 0 {
		delay += s.upTo(2 * time.Second)
	}
	e.disturb()
	sleep(s.ctx, time.Until(e.arrived.Add(delay)))
	return s.deliver(e)
}

// lagUncounted is lag for a round whose hits are those of another fault.
func lagUncounted(s *stream, e event) error {
	e.run = nil
	return lag(s, e)
}

// merge holds events back, and drops each that the very next one supersedes. To drop any other would show a
// version while hiding an earlier change, which no API server does.
func merge(s *stream, first event) error {
	events := s.gather(first, 300*time.Millisecond+s.upTo(700*time.Millisecond))
	for i, e := range events {
		if i+1 < len(events) && e.uid != "" && events[i+1].uid == e.uid {
			e.disturb()
		} else if err := s.deliver(e); err != nil {
			return err
		}
	}
	return nil
}

// expire, at one event in six, swallows the events of up to a second and ends the watch for good. Only a new
// list shows what they said, all merged.
func expire(s *stream, first event) error {
	if s.random.IntN(6) != 0 {
		return s.deliver(first)
	}
	for _, e := range s.gather(first, s.upTo(time.Second)) {
		e.disturb()
	}
	s.expire()
	return errCut
}
