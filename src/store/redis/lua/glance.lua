-- Keeps the leases of a node's shards, and returns a few bytes for each that tell whether it has
-- changed. glance.rs describes them.
local prefix, caller, tags = unpack(ARGV)
local now, glances = milliseconds(), {}

local function glance(tag)
  local stem = string.format('%s:{%d}:', prefix, tag)
  local newest_time = time_of(newest_id(stem .. 'feed'))
  local holds_lease, _, outage_end = keep_lease(stem .. 'feed', stem .. 'lease', caller, now)
  return struct.pack('>BI4I4', holds_lease and 2 or 1, newest_time % 2 ^ 32, outage_end % 2 ^ 32)
end

for at = 1, #tags, 2 do
  -- It fails for a shard that has no feed yet, or whose keys are leaving this node.
  local is_here, bytes = pcall(glance, (struct.unpack('>H', tags, at)))
  glances[#glances + 1] = is_here and bytes or string.rep('\0', 9)
end
return table.concat(glances)
