// Package metrics serves metrics.k8s.io for simulated pods, as an aggregated API on loopback.
package metrics

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/flyball-io/flyball/sandbox/internal/pki"
)

const service, fieldManager = "sandbox-metrics", "flyball-sandbox"

// Server is a running metrics API.
type Server struct {
	client kubernetes.Interface
	ca     *pki.Authority
	port   int32
	http   *http.Server
}

// Listen starts to serve. Call it before the API server starts, which may remember this API and look for it at
// once. Only holders of a certificate from proxyCA may connect: the API server, which has authorised the request.
func Listen(address string, client kubernetes.Interface, ca, proxyCA *pki.Authority) (*Server, error) {
	pair, err := ca.Server(service + "." + metav1.NamespaceSystem + ".svc")
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	proxies := x509.NewCertPool()
	proxies.AppendCertsFromPEM(proxyCA.PEM())
	listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: proxies})
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w", err)
	}
	s := &Server{client: client, ca: ca, port: int32(listener.Addr().(*net.TCPAddr).Port), http: &http.Server{
		Handler: api{client}.handler(), ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}}
	go func() { _ = s.http.Serve(listener) }() // It ends with Stop.
	return s, nil
}

// Stop closes the server and its connections.
func (s *Server) Stop() { _ = s.http.Close() }

// Register makes the API known, and returns once the API server passes requests on and describes it in discovery.
func (s *Server) Register(ctx context.Context) error {
	// Endpoints may not hold a loopback address, and an ExternalName needs none.
	_, err := s.client.CoreV1().Services(metav1.NamespaceSystem).Apply(ctx, corev1apply.Service(service, metav1.NamespaceSystem).
		WithSpec(corev1apply.ServiceSpec().WithType(corev1.ServiceTypeExternalName).WithExternalName("localhost")),
		metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err != nil {
		return fmt.Errorf("apply Service %s: %w", service, err)
	}
	if err := s.applyAPIService(ctx); err != nil {
		return err
	}
	var problem error
	if wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		problem = s.reachable(ctx)
		return problem == nil, nil
	}) != nil {
		return fmt.Errorf("%s is not available: %w", groupVersion, problem)
	}
	return nil
}

func (s *Server) applyAPIService(ctx context.Context) error {
	name := groupVersion.Version + "." + groupVersion.Group
	body, err := json.Marshal(apiregistrationv1.APIService{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiregistrationv1.SchemeGroupVersion.String(), Kind: "APIService"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: apiregistrationv1.APIServiceSpec{
			Group: groupVersion.Group, Version: groupVersion.Version, GroupPriorityMinimum: 100, VersionPriority: 100, CABundle: s.ca.PEM(),
			Service: &apiregistrationv1.ServiceReference{Namespace: metav1.NamespaceSystem, Name: service, Port: &s.port},
		},
	})
	if err == nil {
		err = s.client.Discovery().RESTClient().Patch(types.ApplyYAMLPatchType).AbsPath("/apis/apiregistration.k8s.io/v1/apiservices", name).
			Param("fieldManager", fieldManager).Param("force", "true").Body(body).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("apply APIService %s: %w", name, err)
	}
	return nil
}

// reachable asks as a client would. The API server passes requests on only while the APIService is Available.
func (s *Server) reachable(ctx context.Context) error {
	api := s.client.Discovery().RESTClient()
	if err := api.Get().AbsPath("/apis", groupVersion.String()).MaxRetries(0).Do(ctx).Error(); err != nil {
		return err
	}
	var groups apidiscoveryv2.APIGroupDiscoveryList
	body, err := api.Get().AbsPath("/apis").SetHeader("Accept", discovery.AcceptV2).DoRaw(ctx)
	if err := cmp.Or(err, json.Unmarshal(body, &groups)); err != nil {
		return err
	}
	if _, current, _ := discovery.SplitGroupsAndResources(groups); current[groupVersion] == nil {
		return errors.New("its entry in discovery is missing or stale")
	}
	return nil
}
