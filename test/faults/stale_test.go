//go:build extended

package faults

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/test/faults/checker"
	"github.com/flyball-io/flyball/test/testbed"
)

// staleness is how far the second API server's caches trail etcd. A consistent list waits at most 3 s for them.
const staleness = time.Second

// startStale starts a second API server for the hub, which hears late of every change in etcd.
func startStale(rd *round) {
	t, hub := rd.t, rd.hub
	var late atomic.Bool
	etcd := slowEtcd(hub.readFile(t, "etcd.address"), &late)
	t.Cleanup(etcd.Close)
	rd.stale = testbed.FreeAddress(t)
	_, port, _ := net.SplitHostPort(rd.stale)
	audit := filepath.Join(hub.Dir, fmt.Sprintf("audit-%s.log", port))

	commandLine, err := os.ReadFile("/proc/" + hub.readFile(t, "kube-apiserver.pid") + "/cmdline")
	testbed.Must(t, err)
	argv := strings.Split(strings.TrimRight(string(commandLine), "\x00"), "\x00")
	changed := map[string]string{"--etcd-servers": etcd.URL, "--secure-port": port, "--audit-log-path": audit}
	for i, arg := range argv {
		if flag, _, _ := strings.Cut(arg, "="); changed[flag] != "" {
			argv[i] = flag + "=" + changed[flag]
		}
	}
	server := testbed.Command(testbed.Root("bin", "flyball-sandbox"), argv[1:]...)
	server.Env = append(os.Environ(), "GOGC=400")
	t.Cleanup(testbed.Background(t, server).Kill)
	rd.audit = append(rd.audit, followAudit(t, checker.Hub, audit))

	as := rest.CopyConfig(hub.REST)
	as.Host = "https://" + rd.stale
	client, err := kubernetes.NewForConfig(as)
	testbed.Must(t, err)
	testbed.Eventually(t, func() error { return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })
	late.Store(true)
	testbed.Eventually(t, func() error {
		probe, err := hub.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}, metav1.CreateOptions{})
		testbed.Must(t, err)
		time.Sleep(staleness / 2)
		if _, err := client.CoreV1().ConfigMaps("default").Get(t.Context(), probe.Name, metav1.GetOptions{ResourceVersion: "0"}); err == nil {
			return errors.New("the second API server is not behind")
		}
		return nil
	})
}

// switchServers moves flyball between the two API servers, and ends with it on the first.
func switchServers(rd *round) {
	use := func(address string) {
		rd.hub.server.Store(&address)
		rd.replicas[0].cutWatches()
	}
	for rd.playing.Err() == nil {
		use(rd.stale)
		rd.strike()
		sleep(rd.playing, 2*staleness+rd.upTo(2*time.Second))
		use(rd.hub.address())
		sleep(rd.playing, 300*time.Millisecond+rd.upTo(time.Second))
	}
}

// slowEtcd passes on etcd's gRPC, and delays what its watches send once late is set.
func slowEtcd(address string, late *atomic.Bool) *httptest.Server {
	var plainHTTP2 http.Protocols
	plainHTTP2.SetUnencryptedHTTP2(true)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: &http.Transport{Protocols: &plainHTTP2}, FlushInterval: -1, ErrorLog: quietLog,
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		ModifyResponse: func(response *http.Response) error {
			if strings.HasSuffix(response.Request.URL.Path, "/Watch") {
				response.Body = delayed(response.Body, late)
			}
			return nil
		},
	})
	server.Config.Protocols, server.Config.ErrorLog = &plainHTTP2, quietLog
	server.Start()
	return server
}

func delayed(source io.ReadCloser, late *atomic.Bool) io.ReadCloser {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := source.Read(buffer)
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(staleness)}
			if err != nil {
				return
			}
		}
	}()
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for c := range chunks {
			if late.Load() {
				time.Sleep(time.Until(c.due))
			}
			if _, err := writer.Write(c.data); err != nil {
				_ = source.Close()
			}
		}
	}()
	return reader
}
