// Stands in for Vulkan's loader, and makes a device fail as it does when its GPU is reset.

#include <stddef.h>
#include <stdint.h>

typedef void *(*Lookup)(void *owner, const char *name);

enum { DEVICE_LOST = -4 };

// The test sets these.
Lookup real_instance_lookup;
int is_lost;

static Lookup real_device_lookup;
static int (*real_submit)(void *queue, uint32_t count, const void *submits, uint64_t fence);
static int (*real_progress)(void *device, uint64_t semaphore, uint64_t *value);
static int (*real_create_buffer)(void *device, const void *info, const void *allocator, void *made);

static int submit(void *queue, uint32_t count, const void *submits, uint64_t fence) {
  return is_lost ? DEVICE_LOST : real_submit(queue, count, submits, fence);
}

static int progress(void *device, uint64_t semaphore, uint64_t *value) {
  return is_lost ? DEVICE_LOST : real_progress(device, semaphore, value);
}

static int create_buffer(void *device, const void *info, const void *allocator, void *made) {
  return is_lost ? DEVICE_LOST : real_create_buffer(device, info, allocator, made);
}

static int equal(const char *a, const char *b) {
  while (*a && *a == *b) a++, b++;
  return *a == *b;
}

static void *device_lookup(void *device, const char *name) {
  void *real = real_device_lookup(device, name);
  if (equal(name, "vkQueueSubmit")) return real_submit = real, submit;
  if (equal(name, "vkGetSemaphoreCounterValue")) return real_progress = real, progress;
  if (equal(name, "vkCreateBuffer")) return real_create_buffer = real, create_buffer;
  return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
  void *real = real_instance_lookup(instance, name);
  if (equal(name, "vkGetDeviceProcAddr")) return real_device_lookup = real, device_lookup;
  return real;
}
