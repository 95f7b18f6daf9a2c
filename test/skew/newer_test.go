// Package skew runs controllers against an API server that has fields which flyball does not know.
package skew

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "--nodes=1") }

// magic begins an object in protobuf.
const magic = "k8s\x00"

// novel begins the value, or the only item, of each field that a newer server shows under another name and number.
const novel = "newer-"

// newer is a proxy that makes the real API server look like a later release.
type newer struct {
	*httptest.Server
	// olderTakesCreates sends creates to a server that has yet to be upgraded.
	olderTakesCreates atomic.Bool
	// padsWrites adds an empty new field to the answers to creates and updates.
	padsWrites atomic.Bool
	// inJSON holds the resources that have been watched in JSON.
	inJSON sync.Map
}

func startNewer(t *testing.T, bed *testbed.Bed) *newer {
	target, err := url.Parse(bed.REST.Host)
	testbed.Must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(bed.REST))
	testbed.Must(t, err)
	n := &newer{}
	n.Server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: n.disguiseAnswer,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Accept-Encoding", "identity")
			toOlder := r.In.Method == http.MethodPost && n.olderTakesCreates.Load()
			if r.Out.Body != nil && !toOlder {
				body, _ := io.ReadAll(r.Out.Body)
				body = rename(emptyRequired.ReplaceAll(body, nil))
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		},
	})
	n.EnableHTTP2 = true
	n.StartTLS()
	t.Cleanup(n.Close)
	return n
}

// reach returns the same credentials, for the proxy.
func (n *newer) reach(config *rest.Config) *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.Certificate().Raw})
	return &rest.Config{Host: n.URL, BearerToken: config.BearerToken, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

// run starts each controller under its generated role.
func (n *newer) run(t *testing.T, bed *testbed.Bed, controllers ...loop.Controller) *testbed.Process {
	p := testbed.NewProcess(t)
	for _, c := range controllers {
		slice := testbed.SliceOf(c)
		bed.Start(t, p, loop.Options{Slice: slice, REST: n.reach(bed.Grant(t, slice.Needs()))})
	}
	p.Await(t, health.Active)
	return p
}

func (n *newer) disguiseAnswer(r *http.Response) error {
	body, isJSON := r.Body, !strings.Contains(r.Header.Get("Content-Type"), "protobuf")
	r.Header.Del("Content-Length")
	r.ContentLength = -1
	if r.Request.URL.Query().Get("watch") != "true" {
		defer body.Close()
		data, err := io.ReadAll(body)
		if r.Request.Method != http.MethodGet && !isJSON && n.padsWrites.Load() {
			data = padded(data)
		}
		r.Body = io.NopCloser(bytes.NewReader(disguise(data)))
		return err
	}
	next := nextFrame
	if isJSON {
		path := r.Request.URL.Path
		n.inJSON.Store(path[strings.LastIndex(path, "/")+1:], true)
		next = nextLine
	}
	out, in := io.Pipe()
	r.Body = out
	go func() {
		defer body.Close()
		for events := bufio.NewReader(body); ; {
			event, err := next(events)
			if err == nil {
				_, err = in.Write(event)
			}
			if err != nil {
				in.CloseWithError(err)
				return
			}
		}
	}()
	return nil
}

func padded(answer []byte) []byte {
	var envelope runtime.Unknown
	_ = envelope.Unmarshal(answer[len(magic):]) // The API server wrote it.
	envelope.Raw = protowire.AppendBytes(protowire.AppendTag(envelope.Raw, 1000, protowire.BytesType), nil)
	data, _ := envelope.Marshal()
	return append([]byte(magic), data...)
}

func nextLine(events *bufio.Reader) ([]byte, error) {
	line, err := events.ReadBytes('\n')
	return rename(line), err
}

func nextFrame(events *bufio.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(events, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(events, frame); err != nil {
		return nil, err
	}
	frame = disguise(frame)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...), nil
}

var (
	novelField = regexp.MustCompile(`"\w+":\[?"` + novel)
	// emptyRequired are the required fields that tests make novel. Go writes those even when empty, beside the novel one.
	emptyRequired = regexp.MustCompile(`,"(name|deviceClassName)":""`)
)

// rename swaps the case of the first letter of each novel field's name in JSON. Doing so twice undoes it.
func rename(data []byte) []byte {
	return novelField.ReplaceAllFunc(data, func(field []byte) []byte {
		field = bytes.Clone(field)
		field[1] ^= 'a' ^ 'A'
		return field
	})
}

// disguise renames the novel fields in JSON, and renumbers them in protobuf.
func disguise(data []byte) (out []byte) {
	switch {
	case !bytes.Contains(data, []byte(novel)):
		return data
	case data[0] == '{':
		return rename(data)
	case bytes.HasPrefix(data, []byte(magic)):
		return append([]byte(magic), disguise(data[len(magic):])...)
	}
	for left := data; len(left) > 0; {
		number, form, size := protowire.ConsumeField(left)
		if size < 0 {
			return data // It is text that mentions such a value.
		}
		if form == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(left[protowire.SizeTag(number):])
			if bytes.HasPrefix(value, []byte(novel)) {
				number += 1000
			} else {
				value = disguise(value)
			}
			out = protowire.AppendBytes(protowire.AppendTag(out, number, form), value)
		} else {
			out = append(out, left[:size]...)
		}
		left = left[size:]
	}
	return out
}
