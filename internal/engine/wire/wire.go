// Package wire sends single requests to an API server. It neither limits nor repeats them.
package wire

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/version"
)

var (
	requests = metrics.New.NewCounterVec(prometheus.CounterOpts{
		Name: "rest_client_requests_total", Help: "Requests to API servers, by status code, method and host.",
	}, []string{"code", "method", "host"})
	durations = metrics.New.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rest_client_request_duration_seconds", Help: "Time until an API server's answer began, by verb and host.",
		Buckets: []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60},
	}, []string{"verb", "host"})
)

// Conn reaches one API server as one identity.
type Conn struct {
	config *rest.Config
	http   *http.Client
	// forms has a client for each form of object. sifting has those that Sifting uses instead.
	forms, sifting map[kind.Form]*rest.RESTClient
}

// Dial prepares a connection. It sends nothing.
func Dial(config *rest.Config) (*Conn, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.Timeout = 0
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{}
	if config.UserAgent == "" {
		config.UserAgent = "flyball/" + version.String()
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{punctual{next}} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	c := &Conn{config: config, http: client}
	codecs := keepingCodecs{serializer.NewCodecFactory(kind.Scheme).WithoutConversion(), config.Host}
	c.forms, err = c.clients(codecs)
	if err == nil {
		c.sifting, err = c.clients(tolerantCodecs{siftingCodecs{codecs}})
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return c, nil
}

func (c *Conn) clients(codecs runtime.NegotiatedSerializer) (_ map[kind.Form]*rest.RESTClient, err error) {
	typed := func(contentType string) *rest.Config {
		config := c.Config()
		config.ContentType = contentType
		config.AcceptContentTypes = contentType + "," + runtime.ContentTypeJSON
		config.NegotiatedSerializer = codecs
		return config
	}
	metadataOnly := metadata.ConfigFor(c.config)
	metadataOnly.NegotiatedSerializer = tolerantCodecs{metadataCodecs{keepingCodecs{metadataOnly.NegotiatedSerializer, c.config.Host}}}
	clients := map[kind.Form]*rest.RESTClient{}
	for form, config := range map[kind.Form]*rest.Config{
		kind.Protobuf:     typed(cmp.Or(c.config.ContentType, runtime.ContentTypeProtobuf)),
		kind.JSON:         typed(runtime.ContentTypeJSON),
		kind.MetadataOnly: metadataOnly,
		kind.Untyped:      dynamic.ConfigFor(c.config),
	} {
		config.GroupVersion = &schema.GroupVersion{}
		clients[form], err = rest.RESTClientForConfigAndClient(config, c.http)
		if err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// CloseIdle closes the network connections that carry no request. The Conn stays usable.
func (c *Conn) CloseIdle() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// Config returns a copy of the connection's settings, for libraries that make their own clients.
func (c *Conn) Config() *rest.Config { return rest.CopyConfig(c.config) }

// HTTP returns the authenticated client under the connection.
func (c *Conn) HTTP() *http.Client { return c.http }

// Request starts a request for the named object, or for the collection if name is empty.
func (c *Conn) Request(method string, source kind.Source, namespace, name string) *rest.Request {
	// client-go would otherwise resend a request by itself, and a create must happen once.
	r := c.forms[source.Form].Verb(method).MaxRetries(0)
	if source.Group == "" {
		r.AbsPath("api", source.Version)
	} else {
		r.AbsPath("apis", source.Group, source.Version)
	}
	r.NamespaceIfScoped(namespace, source.Namespaced && namespace != "").Resource(source.Resource.Resource)
	if name != "" {
		r.Name(name)
	}
	if source.Scale {
		r.SubResource("scale")
	}
	if source.Form == kind.MetadataOnly {
		c.acceptMetadata(r, source, "PartialObjectMetadata")
	} else if c.needsJSON(source) {
		r.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return r
}

func (c *Conn) acceptMetadata(r *rest.Request, source kind.Source, as string) {
	suffix := ";as=" + as + ";g=meta.k8s.io;v=v1"
	// The last choice is for an aggregated API that has only whole objects.
	accept := runtime.ContentTypeJSON + suffix + "," + runtime.ContentTypeJSON
	if !c.needsJSON(source) {
		accept = runtime.ContentTypeProtobuf + suffix + "," + accept
	}
	r.SetHeader("Accept", accept)
}

// Collection starts a request for the objects that the source selects.
func (c *Conn) Collection(method string, source kind.Source, opts metav1.ListOptions) *rest.Request {
	opts.LabelSelector, opts.FieldSelector = source.Labels, source.Fields
	r := c.Request(method, source, source.Namespace, "").SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if source.Form == kind.MetadataOnly && !opts.Watch {
		c.acceptMetadata(r, source, "PartialObjectMetadataList")
	}
	return r
}

// Page is part of a list.
type Page struct {
	Items                     []kind.Object
	ResourceVersion, Continue string
}

// ReadPage sends a request made by Collection and decodes the list that answers it.
func ReadPage(ctx context.Context, r *rest.Request, source kind.Source) (Page, error) {
	return pageOf(r.Do(ctx), source)
}

func pageOf(result rest.Result, source kind.Source) (Page, error) {
	list := source.NewList()
	if err := result.Into(list); err != nil {
		return Page{}, err
	}
	head, err := meta.ListAccessor(list)
	if err != nil {
		return Page{}, err
	}
	page := Page{ResourceVersion: head.GetResourceVersion(), Continue: head.GetContinue()}
	// Items get memory of their own, or one that is kept would pin its whole page.
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		page.Items = append(page.Items, item.(kind.Object))
		return nil
	})
	return page, err
}

// Watch follows the source's objects from a version on, for at most the given time. An event may bring an Undecodable.
func (c *Conn) Watch(ctx context.Context, source kind.Source, from string, timeout time.Duration) (watch.Interface, error) {
	seconds := int64(timeout / time.Second)
	opts := metav1.ListOptions{Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: &seconds}
	r := c.Collection(http.MethodGet, source, opts)
	if source.Form == kind.Untyped {
		return watchUntyped(ctx, r)
	}
	return r.Watch(ctx)
}

// counter feeds the request metrics.
type counter struct{ next http.RoundTripper }

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := c.next.RoundTrip(r)
	code := "<error>"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	requests.WithLabelValues(code, r.Method, r.URL.Host).Inc()
	durations.WithLabelValues(r.Method, r.URL.Host).Observe(time.Since(start).Seconds())
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (c counter) WrappedRoundTripper() http.RoundTripper { return c.next }
