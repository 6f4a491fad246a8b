package ec2

import (
	"net/http"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
)

func invalid(format string, args ...any) error {
	return cloud.WithKind(cloud.Invalid, errors.Errorf(format, args...))
}

func classify(err error) error {
	var refusal smithy.APIError
	var operation *smithy.OperationError
	var response *smithyhttp.ResponseError
	if !errors.As(err, &refusal) || !errors.As(err, &operation) || !errors.As(err, &response) {
		return cloud.WithKind(cloud.Unknown, err)
	}
	// The SDK's own text has a request id, which would make every repeat of one trouble look new.
	return cloud.WithKind(kindOf(refusal.ErrorCode(), response.HTTPStatusCode()),
		errors.Errorf("EC2 %s: %s: %s", operation.Operation(), refusal.ErrorCode(), refusal.ErrorMessage()))
}

// kindOf follows https://docs.aws.amazon.com/AWSEC2/latest/APIReference/errors-overview.html.
func kindOf(code string, status int) cloud.Kind {
	switch code {
	case "InsufficientInstanceCapacity", "InsufficientHostCapacity", "InsufficientReservedInstanceCapacity",
		"InsufficientCapacity", "InsufficientCapacityOnHost", "InsufficientVolumeCapacity", "InsufficientAddressCapacity",
		"InsufficientFreeAddressesInSubnet", "UnfulfillableCapacity", "ReservationCapacityExceeded", "SpotMaxPriceTooLow",
		"VolumeTypeNotAvailableInZone", "Unsupported": // as for a type that a zone does not offer
		return cloud.NoCapacity
	case "RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException":
		return cloud.Throttled
	case "MaxSpotInstanceCountExceeded", "VolumeIOPSLimit":
		return cloud.Quota
	case "AuthFailure", "UnauthorizedOperation", "Blocked", "OptInRequired", "PendingVerification", "IncompleteSignature",
		"SignatureDoesNotMatch", "UnknownParameter", "UnknownVolumeType", "VPCResourceNotSpecified", "ValidationError", "VPCIdNotSpecified",
		"OperationNotPermitted", "TagLimitExceeded", "SecurityGroupsPerInstanceLimitExceeded", "SecurityGroupsPerInterfaceLimitExceeded":
		return cloud.Invalid
	}
	switch {
	case status >= http.StatusInternalServerError:
		return cloud.Unknown
	case strings.HasSuffix(code, "LimitExceeded"):
		return cloud.Quota
	case strings.HasPrefix(code, "Invalid"), strings.HasPrefix(code, "Missing"), strings.HasPrefix(code, "Unsupported"),
		strings.HasPrefix(code, "AuthFailure."):
		return cloud.Invalid
	}
	// Among these are IdempotentParameterMismatch and IdempotentInstanceTerminated: the token has had a machine.
	return cloud.Unknown
}
