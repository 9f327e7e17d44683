-- wrk script: sends the bodies in a file, one to a line, round and round, each with an id of its own.
-- Arguments: the file, and the path to post to. A body has @ID@ where the id goes.
local threads = {}
function setup(thread) table.insert(threads, thread) end

function init(args)
  sent, accepted, bodies, path = 0, 0, {}, args[2]
  for line in io.lines(args[1]) do
    local from, to = line:find("@ID@", 1, true)
    table.insert(bodies, {line:sub(1, from - 1), line:sub(to + 1)})
  end
end

function request()
  sent = sent + 1
  local body = bodies[(sent - 1) % #bodies + 1]
  return wrk.format("POST", path, {["Content-Type"] = "application/json"}, body[1] .. sent .. body[2])
end

function response(status, _, body)
  if status == 200 and body:find('^{"success":%s*true') then accepted = accepted + 1 end
end

function done(summary)
  io.write(('{"accepted":%d,"answered":%d,"seconds":%f,"bytes":%d}\n'):format(
    threads[1]:get("accepted"), summary.requests, summary.duration / 1e6, summary.bytes))
end
