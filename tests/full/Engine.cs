// Stands in for a game engine in the tests of the C# client.

using System;
using System.Collections.Concurrent;
using System.Threading;
using System.Threading.Tasks;

// Godot has types with these names. `Game.cs` uses both namespaces, so it does not compile if the client has
// one of them too.
namespace Godot
{
    static class Json { }
    static class Error { }
    static class HttpRequest { }
}

// A main loop like Unity's. Awaits and events return to its thread, and only between frames.
sealed class Engine : SynchronizationContext
{
    readonly BlockingCollection<Action> posted = new BlockingCollection<Action>();
    readonly Thread mainThread = Thread.CurrentThread;

    internal bool IsMainThread => Thread.CurrentThread == mainThread;

    public override void Post(SendOrPostCallback callback, object state) => posted.Add(() => callback(state));

    internal void Run(Func<Task> game)
    {
        SetSynchronizationContext(this);
        var running = game();
        while (!running.IsCompleted)
            if (posted.TryTake(out var callback, 10)) callback();
        running.GetAwaiter().GetResult();
    }
}
