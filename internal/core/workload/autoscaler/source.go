package autoscaler

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	custom "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	external "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	usage "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// readTimeout keeps a metrics server that hangs from holding a worker for long.
const readTimeout = 10 * time.Second

// metricsAPI lists a group's versions in the order in which they are tried. They agree on every field that is read.
type metricsAPI struct {
	group    string
	versions []string
}

var (
	resourceAPI = metricsAPI{usage.GroupName, []string{"v1beta1", "v1"}}
	customAPI   = metricsAPI{custom.GroupName, []string{"v1beta2", "v1beta1"}}
	externalAPI = metricsAPI{external.GroupName, []string{"v1beta1"}}
)

// sample is one pod's value, in thousandths. taken is when its measurement began.
type sample struct {
	value float64
	taken time.Time
}

// source reads the metrics APIs. Their own clients take no context, so a hung server would outlast the claim.
type source struct{ client *rest.RESTClient }

func newSource(config *rest.Config) (source, error) {
	config.ContentConfig = rest.ContentConfig{ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: scheme.Codecs.WithoutConversion()}
	client, err := rest.UnversionedRESTClientFor(config)
	return source{client}, err
}

// read decodes the answer of the first version that has one. address completes the request.
func read[T any](ctx context.Context, s source, api metricsAPI, namespace string, address func(*rest.Request) *rest.Request) (answer T, problem error) {
	for _, version := range api.versions {
		result := address(s.client.Get().AbsPath("/apis", api.group, version).Namespace(namespace)).MaxRetries(0).Timeout(readTimeout).Do(ctx)
		err := result.Error()
		if err == nil {
			body, _ := result.Raw()
			err = json.Unmarshal(body, &answer)
		}
		if err == nil {
			return answer, nil
		}
		// The 404 of a version that is not served does not replace an earlier version's error.
		if problem == nil || !apierrors.IsUnexpectedServerError(err) || !apierrors.IsNotFound(err) {
			problem = fmt.Errorf("ask %s: %w", api.group, err)
		}
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return answer, problem
}

// usage returns what each pod uses of a resource: in the one container, or in all if none is named.
func (s source) usage(ctx context.Context, namespace string, pods labels.Selector, name corev1.ResourceName, container string) (map[string]sample, error) {
	list, err := read[usage.PodMetricsList](ctx, s, resourceAPI, namespace, func(r *rest.Request) *rest.Request {
		return r.Resource("pods").Param("labelSelector", pods.String())
	})
	samples := map[string]sample{}
	for _, pod := range list.Items {
		var sum float64
		var counted, incomplete bool
		for _, c := range pod.Containers {
			if container == "" || c.Name == container {
				used, ok := c.Usage[name]
				sum += milli(used)
				counted = true
				incomplete = incomplete || !ok
			}
		}
		if counted && !incomplete {
			samples[pod.Name] = sample{sum, pod.Timestamp.Add(-pod.Window.Duration)}
		}
	}
	return samples, err
}

func (s source) podValues(ctx context.Context, namespace string, pods labels.Selector, metric autoscalingv2.MetricIdentifier) (map[string]sample, error) {
	values, err := s.custom(ctx, namespace, metric, func(r *rest.Request) *rest.Request {
		return r.Resource("pods").Name(custom.AllObjects).SubResource(metric.Name).Param("labelSelector", pods.String())
	})
	samples := map[string]sample{}
	for _, v := range values {
		samples[v.DescribedObject.Name] = sample{value: milli(v.Value)}
	}
	return samples, err
}

func (s source) objectValue(ctx context.Context, namespace string, resource schema.GroupResource, name string, metric autoscalingv2.MetricIdentifier) (float64, error) {
	values, err := s.custom(ctx, namespace, metric, func(r *rest.Request) *rest.Request {
		if resource == corev1.Resource("namespaces") {
			// Whatever the name, an autoscaler gets to see only its own namespace.
			return r.Resource("metrics").Name(metric.Name)
		}
		return r.Resource(resource.String()).Name(name).SubResource(metric.Name)
	})
	if err != nil {
		return 0, err
	}
	if len(values) != 1 {
		return 0, fmt.Errorf("%s gave %d values for one object", customAPI.group, len(values))
	}
	return milli(values[0].Value), nil
}

func (s source) custom(ctx context.Context, namespace string, metric autoscalingv2.MetricIdentifier, address func(*rest.Request) *rest.Request) ([]custom.MetricValue, error) {
	narrow, err := bySeries("metricLabelSelector", metric)
	if err != nil {
		return nil, err
	}
	list, err := read[custom.MetricValueList](ctx, s, customAPI, namespace, func(r *rest.Request) *rest.Request { return narrow(address(r)) })
	return list.Items, err
}

// externalValue returns the sum of the series that match.
func (s source) externalValue(ctx context.Context, namespace string, metric autoscalingv2.MetricIdentifier) (sum float64, err error) {
	narrow, err := bySeries("labelSelector", metric)
	if err != nil {
		return 0, err
	}
	list, err := read[external.ExternalMetricValueList](ctx, s, externalAPI, namespace, func(r *rest.Request) *rest.Request { return narrow(r.Resource(metric.Name)) })
	if err == nil && len(list.Items) == 0 {
		err = fmt.Errorf("%s gave no value", externalAPI.group)
	}
	for _, v := range list.Items {
		sum += milli(v.Value)
	}
	return sum, err
}

// bySeries returns what adds the metric's own selector to a request.
func bySeries(parameter string, metric autoscalingv2.MetricIdentifier) (func(*rest.Request) *rest.Request, error) {
	selector, err := metav1.LabelSelectorAsSelector(metric.Selector)
	if err != nil {
		return nil, fmt.Errorf("read the metric's selector: %w", err)
	}
	return func(r *rest.Request) *rest.Request {
		if text := selector.String(); text != "" {
			r.Param(parameter, text)
		}
		return r
	}, nil
}
