package autoscaler

import (
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Metrics are reckoned in thousandths, as floats: exact for every likely value, and no value can overflow
// into a small one and shrink the target.

// largestMilli is where a quantity's thousandths come near the end of an int64.
const largestMilli = 1 << 62

func milli(q resource.Quantity) float64 {
	if rough := q.AsApproximateFloat64() * 1000; math.Abs(rough) > largestMilli {
		return math.Copysign(min(math.Abs(rough), 1e100), rough)
	}
	return float64(q.MilliValue())
}

func quantity(thousandths float64) *resource.Quantity {
	return resource.NewMilliQuantity(int64(max(-largestMilli, min(thousandths, largestMilli))), resource.DecimalSI)
}

// count rounds up to a number of replicas.
func count(x float64) int32 { return int32(max(0, min(math.Ceil(x), math.MaxInt32))) }
